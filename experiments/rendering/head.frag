// raster.py puts the version, `material` and `made_up` before this.
const int SKIN = 0, MOUTH = 1, GUMS = 2, TEETH = 3;
uniform sampler2D photo;
uniform vec3 light;  // toward it, in the camera's axes; its length is its share of all light
uniform vec3 skin, hair, white, iris, tongue, gaze, pivots[2];
uniform vec2 radii;  // of the iris and the pupil
uniform vec2 lids[2];  // the heights of each eye's lower and upper lid
uniform vec2 creases[6];  // the depth of each kind in `crease_shade`, on the right and the left
uniform float hairline, mouth_light, seed;
in vec3 place, facing, rest;
in vec2 spot;
in float depth;
out vec4 colour;

float noise(vec3 p) {
    p += seed + 1.3 * sin(1.7 * p.yzx);
    return sin(p.x) * sin(p.y + p.z);
}

float bell(float value, float middle, float width) {
    float off = (value - middle) / width;
    return max(1 - off * off, 0);
}

float ridges(float phase) {
    return pow(0.5 + 0.5 * sin(phase + seed), 3);
}

// The mesh is too coarse for the wrinkles that an expression makes.
float crease_shade() {
    int side = int(rest.x > 0);
    float wobble = noise(rest / 8), x = abs(rest.x) + 0.8 * wobble, y = rest.y + wobble;
    vec2 from_corner = vec2(x - 42, y - 34);
    float frown = bell(x, 5.5 + sin(seed), 2.6) * bell(y, 53, 15);
    float forehead = ridges((y + 0.003 * x * x) / 1.5) * bell(y, 86, 20) * bell(x, 0, 55);
    float nose = ridges((y + 0.7 * x) / 0.85) * bell(y, 32, 15) * bell(x, 3, 16);
    float crows_feet = ridges(11 * from_corner.y / max(from_corner.x, 1)) * bell(from_corner.x, 13, 10) * bell(from_corner.y, -2, 12);
    float under_eye = bell(y, 23 + 0.014 * (x - 31) * (x - 31), 2.2) * bell(x, 34, 19);
    float fold = bell(x, 19 + 2.7 * sqrt(max(6 - y, 0)), 3.6) * bell(y, -15, 27);
    float chin = bell(y, -49 - 0.016 * x * x, 2.8) * bell(x, 0, 24) + max(noise(rest / 1.3), 0) * bell(y, -63, 12) * bell(x, 0, 19);
    float shade = creases[0][side] * frown + 0.6 * creases[1][side] * forehead + creases[2][side] * nose
        + 0.8 * creases[3][side] * (crows_feet + under_eye) + creases[4][side] * fold + 0.8 * creases[5][side] * chin;
    return 1 - 0.45 * min(shade, 1.2) * step(-50, rest.z);
}

vec3 skin_colour() {
    vec4 seen = texture(photo, spot);
    if (made_up == 0) return seen.rgb;
    // The back of the head and the throat lie behind the face in the photo.
    float outside = max(smoothstep(-42, -62, rest.z), smoothstep(-66, -80, rest.y + 0.7 * min(rest.z + 10, 0)));
    float ear = smoothstep(34, 26, length(rest.yz - vec2(12, -82)));
    float above = rest.y - 0.9 * rest.z - 0.25 * abs(rest.x) - hairline + 4 * noise(rest / 7);
    float haired = smoothstep(-6, 6, above) * smoothstep(-25, 25, rest.y - 0.5 * min(rest.z + 90, 0)) * (1 - ear);
    vec3 strands = hair * (1 + 0.25 * noise(rest * vec3(0.7, 0.1, 0.5)) + 0.2 * noise(rest / 13));
    vec3 painted = mix(skin * (1 + 0.06 * noise(rest / 9)), strands, haired);
    return mix(painted, seen.rgb, seen.a * (1 - outside));
}

vec3 eye_colour(vec3 normal) {
    int eye = int(rest.x > 0);
    vec3 from_pivot = place - pivots[eye];
    vec3 across = from_pivot - dot(from_pivot, gaze) * gaze;
    float radius = length(across);
    vec3 ring = iris * (1 + 0.3 * noise(7 * across / (radius + 0.1))) * (1.2 - 0.7 * pow(radius / radii.x, 4));
    ring *= 0.15 + 0.85 * smoothstep(-0.3, 0.3, radius - radii.y);
    vec3 ball = white * mix(vec3(1), vec3(0.75, 0.55, 0.55), smoothstep(7, 16, abs(from_pivot.x)));
    ball = mix(max(ring, 0), ball, smoothstep(-0.4, 0.4, radius - radii.x));
    // The upper lid and its lashes cast a shadow.
    ball *= 1 - 0.65 * smoothstep(lids[eye].y - 4.5, lids[eye].y, place.y + 0.022 * from_pivot.x * from_pivot.x);
    return ball + white * pow(max(dot(normal, normalize(light + vec3(0, 0, 0.4))), 0), 500);
}

void main() {
    vec3 normal = normalize(facing), own;
    float open_air = mouth_light * exp(min(rest.z - 12, 0) / 26);
    if (material == SKIN) own = skin_colour() * crease_shade();
    else if (material == TEETH) own = white * vec3(1.1, 1.05, 0.92) * open_air * (0.4 + 0.6 * abs(normal.z));
    else if (material == MOUTH || material == GUMS) own = tongue * open_air;
    else own = eye_colour(normal);
    float lit = 1 - 0.75 * length(light) + 1.1 * max(dot(normal, light), 0);
    colour = vec4(own * lit, depth);
}

#version 330
// Weak perspective. The picture's first row is its top, so y is turned over.
uniform mat3 rotation;
uniform vec2 centre;  // of the head's origin, from -1 to 1
uniform float zoom, depth_range;
in vec3 vertex, normal, neutral;
in vec2 uv;
out vec3 place, facing, rest;
out vec2 spot;
out float depth;

void main() {
    vec3 turned = vertex * rotation;
    place = vertex, facing = normal * rotation, rest = neutral, spot = uv;
    depth = turned.z / depth_range + 0.5;
    gl_Position = vec4(centre + zoom * turned.xy * vec2(1, -1), 1 - 2 * depth, 1);
}

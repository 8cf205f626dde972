"""Recipe for `default`, which learns as `large`'s student. Run it again after a kill, and it continues."""

import jfacecascade as jfc

from recipes import large
from support import finishing, processor, samplers, sets


def build(effort=1.0):
    """`effort` scales the steps."""
    student = large.learned(len(large.ROUNDS), effort)[1]
    return large.with_record(
        finishing.finished_for_research("default", student, samplers.MILD, effort), __file__
    )


if __name__ == "__main__":
    processor.use_all_cores()
    jfc.save(build(), sets.CHECKPOINTS / "default", half_precision=True)

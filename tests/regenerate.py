"""Write the examples' modules and derivations into generated/: python -m tests.regenerate"""

from morgen import Problem
from tests.support import EXAMPLES, ROOT

FOLDER = ROOT / "generated"


def expected_files(example):
    problem = Problem.from_toml(example)
    return {
        FOLDER / f"{example.stem}.py": problem.source(include="solver"),
        FOLDER / f"{example.stem}.md": problem.derivation().markdown(),
    }


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for example in EXAMPLES:
        for path, text in expected_files(example).items():
            path.write_text(text, encoding="utf-8", newline="\n")
            print(path.relative_to(ROOT))

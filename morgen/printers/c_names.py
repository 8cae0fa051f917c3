"""Users' text in C: as identifiers that C and C++ accept, and inside comments."""

import re
import unicodedata
from collections.abc import Iterable

from morgen.printers.identifiers import Identifiers

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
    constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed size_t sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using
    virtual void volatile wchar_t while xor xor_eq
"""
# What compilers and the standard headers define, some of which a program may include first.
_MACROS = r"""
    linux unix i386 errno stdin stdout stderr complex imaginary noreturn math_errhandling I NULL EOF
    NAN SNAN(F\d*X?|L)? INFINITY HUGE(_VAL(F|L|_F\d+X?)?)? MAXFLOAT DECIMAL_DIG
    M_(E|LOG2E|LOG10E|LN2|LN10|PI|PI_2|PI_4|1_PI|2_PI|2_SQRTPI|SQRT2|SQRT1_2)(l|f\d*x?)?
    (FP|FLT|DBL|LDBL|MATH|EXIT|SEEK|FD)_[A-Z0-9_]*[A-Z]0? (BIG|LITTLE|PDP)_ENDIAN BYTE_ORDER
    (U?(CHAR|SHRT|INT\d*|L?LONG)|SCHAR|SIZE|RAND|MB_CUR)_(MIN|MAX) CHAR_BIT NFDBITS
    W(NOHANG|UNTRACED|STOPPED|EXITED|CONTINUED|NOWAIT) EDOM ERANGE EILSEQ BUFSIZ NDEBUG
    L_(tmpnam|ctermid|cuserid) P_tmpdir (TMP|FOPEN|FILENAME)_MAX CLOCKS_PER_SEC
"""
_UNUSABLE = "|".join([*_KEYWORDS.split(), *_MACROS.split()])
_LONGEST = 60  # C tells names apart by their first 63 characters


class CIdentifiers(Identifiers):
    def stem(self, wanted: str) -> str:
        letters = "".join(map(_in_ascii, unicodedata.normalize("NFKD", wanted)))
        stem = re.sub(r"[\W_]+", "_", letters)[:_LONGEST].strip("_")
        return stem if stem.isidentifier() else f"value{stem}"

    def is_taken(self, name: str) -> bool:
        return name in self.taken or bool(re.fullmatch(_UNUSABLE, name))

    def issue_all(self, names: list[str]) -> dict[str, str]:
        """Those that C takes as they are come first, so that they keep their spelling."""
        order = sorted(names, key=lambda name: self.stem(name) != name or self.is_taken(name))
        return dict.fromkeys(names, "") | {name: self.issue(name) for name in order}


def shielded(code: str, names: Iterable[str]) -> str:
    """Names in capitals may be a platform's macros, as B0 is in <termios.h>. Set those aside."""
    risky = sorted({name for name in names if len(name) > 1 and name.isupper()})
    before = [line for n in risky for line in (f'#pragma push_macro("{n}")', f"#undef {n}")]
    after = [f'#pragma pop_macro("{name}")' for name in risky]
    return "\n\n".join(filter(None, ["\n".join(before), code, "\n".join(after)]))


def _in_ascii(letter: str) -> str:
    """τ is tau, accents are dropped, and any other letter is its code point."""
    if letter.isascii() or unicodedata.combining(letter):
        return letter * letter.isascii()
    match unicodedata.name(letter, "").replace("LAMDA", "LAMBDA").split():
        case ["GREEK", case, "LETTER", *_, name]:
            return name.title() if case == "CAPITAL" else name.lower()
    return f"u{ord(letter):04x}"


def commented(text: str) -> str:
    """One line that can neither end a comment nor open one, and has no trigraph."""
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", shown)

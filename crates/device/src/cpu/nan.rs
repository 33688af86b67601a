//! Gives a NaN the bits that it has on a GPU, by editing the compiler's x86-64 assembly. They are
//! then right however a kernel looks at them, through a union as through `__float_as_int`.
//!
//! | On a GPU | On x86-64 |
//! | --- | --- |
//! | All arithmetic on floats gives the NaN `0x7fffffff`. | A new NaN is `0xffc00000`, and an old one is passed on. |
//! | A double's new NaN is negative, and negation leaves its sign alone. | Negation flips it, and some of libm's are positive. |

use std::sync::LazyLock;

use regex::Regex;

/// How far to look for the end of a result's life.
const LOOKAHEAD: usize = 40;
/// The functions of doubles whose new NaN is positive in glibc.
const POSITIVE_AT_BIRTH: [&str; 6] = ["acos", "log10", "tgamma", "y0", "y1", "yn"];
const CONSTANTS: &str = "\t.section .rodata\n\t.balign 64\n\
    .Lbranchstat_nan:\n\t.fill 16, 4, 0x7fffffff\n\
    .Lbranchstat_sign:\n\t.rept 8\n\t.quad 0x8000000000000000\n\t.endr\n";

/// The instructions that the compiler may use, and so the edits too.
#[derive(Clone, Copy, PartialEq)]
enum Vectors {
    Sse,
    Avx,
    Avx512,
}

#[derive(Clone, Copy, PartialEq)]
enum Fix {
    Float,
    /// Applies this operation, `xor` or `or`, to the sign of a double's NaN.
    SignOfDouble(&'static str),
}

#[derive(Clone, Copy)]
pub(super) struct NanEditor {
    vectors: Vectors,
    /// Only g++ can be kept from using a register.
    has_own_register: bool,
}

impl NanEditor {
    /// `has` tells which macros the compiler defines. There is an editor only for x86-64.
    pub fn for_compiler(has: impl Fn(&str) -> bool) -> Option<Self> {
        let has_own_register = !has("__clang__");
        let vectors = match has("__AVX__") {
            true if has("__AVX512DQ__") && has_own_register => Vectors::Avx512,
            true => Vectors::Avx,
            false => Vectors::Sse,
        };
        has("__x86_64__").then_some(Self {
            vectors,
            has_own_register,
        })
    }

    /// What the assembly must be compiled with. `-dp` adds each instruction's purpose in a comment.
    pub fn options(self) -> &'static [&'static str] {
        match (self.vectors, self.has_own_register) {
            (Vectors::Avx512, _) => &["-dp", "-ffixed-k7"],
            (_, true) => &["-dp", "-ffixed-xmm15", "-mno-avx512f"],
            (_, false) => &["-mno-avx512f"],
        }
    }

    pub fn edited(self, assembly: &str) -> String {
        let lines: Vec<_> = assembly.lines().map(Line::of).collect();
        let mut text = String::new();
        for (at, line) in lines.iter().enumerate() {
            let following = &lines[at + 1..];
            let (mut code, mut rest) = (line.text.to_owned(), String::new());
            if let Some(fix) = line.library_fix() {
                rest = self.if_nan(fix, "%xmm0");
                if line.mnemonic.starts_with("jmp") {
                    code = format!("\tpushq %rax; call {}; popq %rcx", line.operands);
                    rest += "; ret";
                }
            } else if let Some((fix, register)) = line.fix()
                && (fix != Fix::Float || may_be_seen(register, following))
            {
                rest = match line.mnemonic.ends_with("ss") && !may_read_flags(following) {
                    true => self.if_nan(fix, register),
                    false => self.instructions(fix, register),
                };
            }
            text += &code;
            text += if rest.is_empty() { "" } else { "\n\t" };
            text += &(rest + "\n");
        }
        text + CONSTANTS
    }

    /// The fix for one number. It changes the flags, but later arithmetic need not wait for it.
    fn if_nan(self, fix: Fix, register: &str) -> String {
        let prefix = if self.vectors == Vectors::Sse {
            ""
        } else {
            "v"
        };
        let precision = if fix == Fix::Float { 's' } else { 'd' };
        format!(
            "{prefix}ucomis{precision} {register}, {register}; jp 8001f; \
             .subsection 1; 8001: {}; jmp 8002f; .previous; 8002:",
            self.instructions(fix, register)
        )
    }

    /// The fix for a whole register. It changes no flags, and takes no branch.
    fn instructions(self, fix: Fix, r: &str) -> String {
        let (nan, sign) = (".Lbranchstat_nan(%rip)", ".Lbranchstat_sign(%rip)");
        let (width, number) = r.split_at("%xmm".len());
        let spare = if number == "15" { 14 } else { 15 };
        let t = format!("{width}{spare}");
        let text = match (self.vectors, fix) {
            (Vectors::Avx512, Fix::Float) => {
                format!("vcmpunordps {r}, {r}, %k7; vmovaps {nan}, {r}{{%k7}}")
            }
            (Vectors::Avx512, Fix::SignOfDouble(op)) => {
                format!("vcmpunordpd {r}, {r}, %k7; v{op}pd {sign}, {r}, {r}{{%k7}}")
            }
            (Vectors::Avx, Fix::Float) => {
                format!("vcmpunordps {r}, {r}, {t}; vblendvps {t}, {nan}, {r}, {r}")
            }
            (Vectors::Avx, Fix::SignOfDouble(op)) => {
                format!("vcmpunordpd {r}, {r}, {t}; vandpd {sign}, {t}, {t}; v{op}pd {t}, {r}, {r}")
            }
            (Vectors::Sse, Fix::Float) => format!(
                "movaps {r}, {t}; cmpunordps {t}, {t}; orps {t}, {r}; pslld $31, {t}; xorps {t}, {r}"
            ),
            (Vectors::Sse, Fix::SignOfDouble(op)) => {
                format!("movapd {r}, {t}; cmpunordpd {t}, {t}; andpd {sign}, {t}; {op}pd {t}, {r}")
            }
        };
        if self.has_own_register {
            return text;
        }
        // The 128 bytes under the stack pointer may be in use.
        let (copy, whole) = match self.vectors {
            Vectors::Sse => ("movups", format!("%xmm{spare}")),
            _ => ("vmovups", format!("%ymm{spare}")),
        };
        format!(
            "leaq -160(%rsp), %rsp; {copy} {whole}, (%rsp); {text}; \
             {copy} (%rsp), {whole}; leaq 160(%rsp), %rsp"
        )
    }
}

struct Line<'a> {
    text: &'a str,
    /// Empty for a label or a directive.
    mnemonic: &'a str,
    operands: &'a str,
    comment: &'a str,
    is_float_arithmetic: bool,
}

impl<'a> Line<'a> {
    fn of(text: &'a str) -> Self {
        static ARITHMETIC: LazyLock<Regex> = LazyLock::new(|| {
            let operations = r"add|sub|addsub|mul|div|sqrt|round|rndscale|fn?m(?:add|sub)+\d*";
            Regex::new(&format!("^v?(?:{operations})[sp]s$")).expect("a valid pattern")
        });
        let instruction = text.trim();
        let is_label = instruction
            .split('#')
            .next()
            .is_some_and(|code| code.trim().ends_with(':'));
        let instruction = if is_label || instruction.starts_with('.') {
            ""
        } else {
            instruction
        };
        let (code, comment) = instruction.split_once('#').unwrap_or((instruction, ""));
        let (mnemonic, operands) = code.split_once(char::is_whitespace).unwrap_or((code, ""));
        Self {
            text,
            mnemonic,
            operands: operands.trim(),
            comment,
            is_float_arithmetic: ARITHMETIC.is_match(mnemonic),
        }
    }

    /// The last operand, without any mask.
    fn destination(&self) -> &'a str {
        let last = self.operands.rsplit(' ').next().unwrap_or_default();
        last.split('{').next().unwrap_or_default()
    }

    /// The fix that its result needs, and the register that holds it.
    fn fix(&self) -> Option<(Fix, &'a str)> {
        // Only the comment tells a negation from other uses of the same instruction.
        let negates = |mode: &str| self.comment.contains("xorv") && self.comment.contains(mode);
        let fix = match self.is_float_arithmetic || negates("sf3") {
            true => Fix::Float,
            false => negates("df3").then_some(Fix::SignOfDouble("xor"))?,
        };
        Some((fix, self.destination()))
    }

    /// The fix that the result needs, if this calls the C library.
    fn library_fix(&self) -> Option<Fix> {
        let is_call = self.mnemonic.starts_with("call") || self.mnemonic.starts_with("jmp");
        let name = self.operands.strip_suffix("@PLT").filter(|_| is_call)?;
        if POSITIVE_AT_BIRTH.contains(&name) {
            return Some(Fix::SignOfDouble("or"));
        }
        let is_of_floats = name.ends_with('f')
            && !name.starts_with('_')
            && !name.ends_with("printf")
            && !matches!(name, "erf" | "modf" | "nanf");
        is_of_floats.then_some(Fix::Float)
    }
}

/// Whether an instruction to which the bits of a NaN matter may read this register. Further
/// arithmetic gives a NaN of its own.
fn may_be_seen(register: &str, following: &[Line]) -> bool {
    let number = &register["%x".len()..];
    let is_it = |operand: &str| {
        let name = operand.split('{').next().unwrap_or_default();
        name.starts_with('%') && name.ends_with(number)
    };
    let instructions = following.iter().filter(|line| !line.mnemonic.is_empty());
    for line in instructions.take(LOOKAHEAD) {
        let mnemonic = line.mnemonic.trim_start_matches('v');
        if ["j", "call", "ret"].iter().any(|s| mnemonic.starts_with(s)) {
            return true;
        }
        let uses = line.operands.split(", ").filter(|o| is_it(o)).count();
        let is_overwritten = is_it(line.destination())
            && !line.operands.contains('{')
            && !mnemonic.ends_with("comiss");
        let is_load = mnemonic.starts_with("mova") || mnemonic.starts_with("movu");
        let is_comparison = mnemonic.ends_with("comiss")
            || (mnemonic.starts_with("cmp") && mnemonic.ends_with('s'));
        let ignores_bits =
            line.is_float_arithmetic || is_comparison || mnemonic.starts_with("cvtt");
        if is_overwritten && (ignores_bits || (is_load && uses == 1)) {
            return false;
        }
        if uses > 0 && !ignores_bits {
            return true;
        }
    }
    true
}

/// Whether an instruction may read the flags before another sets them.
fn may_read_flags(following: &[Line]) -> bool {
    static ACCESS: LazyLock<Regex> = LazyLock::new(|| {
        let sets = r"(?:cmp|test|add|sub|and|or|xor)[bwlq]|v?u?comis[sd]|callq?|retq?";
        let reads = r"(?:j|set|f?cmov|adc|adox|sbb|rc[lr]|pushf|lahf).*";
        Regex::new(&format!("^(?:({sets})|{reads})$")).expect("a valid pattern")
    });
    let mut accesses = following.iter().take(LOOKAHEAD);
    let first = accesses.find_map(|line| ACCESS.captures(line.mnemonic));
    first.is_none_or(|access| access.get(1).is_none())
}

#[test]
fn only_the_last_result_of_a_chain_is_fixed() {
    let editor = NanEditor::for_compiler(|name| ["__x86_64__", "__AVX__"].contains(&name)).unwrap();
    let assembly = "\tvmulss\t%xmm1, %xmm2, %xmm1\n\tvaddss\t%xmm1, %xmm11, %xmm1\n\
        \tvmovss\t%xmm1, (%rax)\n\tvaddsd\t%xmm3, %xmm3, %xmm3\n\tcall\terf@PLT\n";
    let edited = editor.edited(assembly);
    let fixed = edited.lines().enumerate();
    let fixed = fixed.filter_map(|(at, line)| line.contains("vcmpunord").then_some(at));
    assert_eq!(fixed.collect::<Vec<_>>(), [2]);
}

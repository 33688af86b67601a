//! The functions of CUDA's library that get a probe.

/// Functions that can make a NaN or an infinity of finite numbers. Each also with `f` after it, and
/// with `__` in front.
const PARTIAL_FUNCTIONS: &str = "acos acosh asin atanh cosh erfcinv erfcx erfinv exp exp10 exp2 \
    expm1 fdivide fmod hypot ldexp lgamma log log10 log1p log2 logb normcdfinv pow rcbrt remainder \
    rhypot rsqrt scalbn sinh sqrt tgamma";
/// Likewise, with a rounding mode after them.
const PARTIAL_INTRINSICS: [&str; 7] = [
    "__ddiv_",
    "__drcp_",
    "__dsqrt_",
    "__fdiv_",
    "__frcp_",
    "__frsqrt_",
    "__fsqrt_",
];

pub(super) fn is_partial(function: &str) -> bool {
    let bare = function.trim_start_matches('_');
    let is_it = |name| {
        bare.strip_prefix(name)
            .is_some_and(|rest| matches!(rest, "" | "f"))
    };
    PARTIAL_FUNCTIONS.split_whitespace().any(is_it)
        || PARTIAL_INTRINSICS
            .iter()
            .any(|start| function.starts_with(start))
}

/// The end of the name of the macro that probes it.
pub(super) fn clamp_side(function: &str) -> Option<&'static str> {
    match function {
        "max" | "fmax" | "fmaxf" | "umax" | "llmax" | "ullmax" => Some("AT_LEAST"),
        "min" | "fmin" | "fminf" | "umin" | "llmin" | "ullmin" => Some("AT_MOST"),
        _ => None,
    }
}

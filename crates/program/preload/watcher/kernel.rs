//! What the driver and `exec` say of a kernel that the program is about to use.

use std::ffi::{CStr, c_int};

use crate::channel;
use crate::driver::{Failure, NOT_FOUND, Outcome, Word, bytes_at, get};
use crate::protocol::Verb;

/// As in `crates/ptx/src/abi.rs`.
const LINK: &CStr = c"branchstat_link";
const SHARES_SLOTS: &CStr = c"branchstat_shares_slots";
const ATTRIBUTE_REGISTERS: c_int = 4;

#[derive(Default)]
pub struct Kernel {
    /// Empty before CUDA 12.3.
    pub symbol: Vec<u8>,
    /// The address of its module's link, if that has probes.
    pub link: Option<Word>,
    pub shares_slots: bool,
    pub begins_step: bool,
}

impl Kernel {
    /// The handle is a function's, or a kernel's that stands for one in the current context.
    pub fn of(handle: Word) -> Outcome<Self> {
        let function = get!(Word, cuKernelGetFunction(handle)).unwrap_or(handle);
        let module = get!(Word, cuFuncGetModule(function))?;
        let global =
            |name: &CStr| match get!(Word, cuModuleGetGlobal_v2(0_usize, module, name.as_ptr())) {
                Err(Failure {
                    status: NOT_FOUND, ..
                }) => Ok(None),
                found => found.map(Some),
            };
        let link = global(LINK)?;
        let symbol = bytes_at(get!(Word, cuFuncGetName(function)).unwrap_or(0));
        let registers = get!(c_int, cuFuncGetAttribute(ATTRIBUTE_REGISTERS, function))?;
        let (is_probed, registers) = (link.is_some().to_string(), registers.to_string());
        let reply = channel::ask(Verb::Kernel, &[&symbol, &is_probed, &registers]);
        Ok(Self {
            symbol,
            link,
            shares_slots: link.is_some() && global(SHARES_SLOTS)?.is_some(),
            begins_step: reply[0] == b"true",
        })
    }
}

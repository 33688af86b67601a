//! The stock `evcxr_jupyter` kernel, which the notebook benchmark measures ours against.

fn main() -> anyhow::Result<()> {
    evcxr_jupyter::main()
}

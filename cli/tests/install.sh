#!/usr/bin/env bash
# Installs HEAD as a user would, from `cargo package` output and from a git URL. With the checkout
# deleted, each must draw the starter's plot, and a plain program must build on the library.
#
# It takes some minutes, so `.ci/run` leaves it out. Run `cargo build` first: polars is copied from there.
set -euo pipefail
cd "$(dirname "$0")/../.."
built=${CARGO_TARGET_DIR:-$PWD/target}/debug
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

git clone --quiet . "$scratch/checkout"
cd "$scratch"
mkdir .cargo target
cp -a "$built" target
export CARGO_TARGET_DIR=$scratch/target BRANCHSTAT_CACHE_DIR=$scratch/cache
# A package has no profile of the workspace's. The library is left unoptimised, to save time.
sed -n '/^\[profile/,$p' checkout/Cargo.toml >.cargo/config.toml
printf '[profile.dev.package.%s]\nopt-level = 0\n' branchstat >>.cargo/config.toml
install() { cargo install --locked --debug --config "$scratch/.cargo/config.toml" --root "$@"; }

(cd checkout && cargo package --quiet --workspace --no-verify)
# The unpacked crates stand in for the registry, which does not have this version.
mkdir packages
echo '[patch.crates-io]' >registry.toml
for crate in target/package/*.crate; do
  name=$(basename "${crate%-*}")
  mkdir "packages/$name"
  tar -xzf "$crate" -C "packages/$name" --strip-components=1
  [ "$name" = branchstat-cli ] || echo "$name.path = '$scratch/packages/$name'" >>registry.toml
done
cat registry.toml >>packages/branchstat-cli/Cargo.toml
(cd packages/branchstat-cli && cargo update --quiet --workspace)
install from-package --path packages/branchstat-cli
install from-git --git "file://$scratch/checkout" branchstat-cli

mkdir -p program/src
cat >program/src/main.rs <<'RUST'
use branchstat::prelude::*;

fn main() -> Result<(), Error> {
    let device = Device::auto()?;
    let kernel = r#"#include <branchstat.cuh>
        __global__ void odd() { COUNT_IF("odd", threadIdx.x % 2); }"#;
    let module = device.load(Source::code(kernel))?;
    let results = Experiment::new("odd").runs(3).run(&device, |sim| sim.launch(&module, "odd", 64, ()))?;
    assert_eq!(results.summary()?["hits"].u64()?.get(0), Some(3 * 32));
    Ok(())
}
RUST
# Cargo does not build the command for the program, but gives polars the features that it had there.
build_program() {
  cat >program/Cargo.toml <<TOML
package = { name = "program", edition = "2024" }
dependencies = { branchstat = { $1 }, branchstat-cli = { $2 } }
TOML
  cat >>program/Cargo.toml
  cp checkout/Cargo.lock program
  (cd program && cargo run)
}
build_program "version = '*'" "path = '$scratch/packages/branchstat-cli'" <registry.toml
build_program "git = 'file://$scratch/checkout'" "git = 'file://$scratch/checkout'" </dev/null

rm -rf checkout packages program
for way in from-package from-git; do
  "$way/bin/branchstat" new "$way/first"
  (cd "$way/first" && ../bin/branchstat notebook)
  grep -q '<circle' "$way/first/results/variance/rate_by_level.svg"
  grep -q 'image/svg+xml' "$way/first/notebooks/variance.ipynb"
  echo "Installed $way, it drew the plot"
done

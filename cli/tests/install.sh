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
mkdir -p .cargo target/debug
cp -a "$built"/{.fingerprint,build,deps} target/debug
rm -rf target/debug/.fingerprint/branchstat-*
export CARGO_TARGET_DIR=$scratch/target BRANCHSTAT_CACHE_DIR=$scratch/cache
# A package has no profile of the workspace's. Our own crates are left unoptimised, to save time.
sed -n '/^\[profile/,$p' checkout/Cargo.toml >.cargo/config.toml
printf '[profile.dev.package.%s]\nopt-level = 0\n' branchstat branchstat-cli >>.cargo/config.toml
install() { cargo install --locked --debug --config "$scratch/.cargo/config.toml" --root "$@"; }

(cd checkout && cargo package --quiet --workspace --no-verify)
for crate in target/package/*.crate; do tar -xzf "$crate"; done
mv branchstat-cli-* command
mv branchstat-[0-9]* library
# Stands in for the registry, which does not have this version.
printf '[patch.crates-io]\nbranchstat = { path = "%s" }\n' "$scratch/library" >>command/Cargo.toml
(cd command && cargo update --quiet branchstat)
install from-package --path command
install from-git --git "file://$scratch/checkout" branchstat-cli

# The command is a member only so that polars has the features that it was compiled with.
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
for source in "path = '$scratch/library'" "git = 'file://$scratch/checkout'"; do
  cat >program/Cargo.toml <<TOML
package = { name = "program", edition = "2024" }
dependencies = { branchstat = { $source } }
workspace = { members = ["command"] }
TOML
  rm -rf program/command
  cp -r command program/command
  sed -i '/^\[patch/,$d; /^\[dependencies.branchstat\]/,/^$/d' program/command/Cargo.toml
  cp checkout/Cargo.lock program
  (cd program && cargo build --workspace --bin program)
  target/debug/program
done

rm -rf checkout command library program
for way in from-package from-git; do
  "$way/bin/branchstat" new "$way/first"
  (cd "$way/first" && ../bin/branchstat notebook)
  grep -q '<circle' "$way/first/results/variance/rate_by_level.svg"
  grep -q 'image/svg+xml' "$way/first/notebooks/variance.ipynb"
  echo "Installed $way, it drew the plot"
done

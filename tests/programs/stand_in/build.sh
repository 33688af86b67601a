#!/usr/bin/env bash
# build.sh FOLDER: builds a driver and a program that need no CUDA, and prints the shell functions that run them.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd) built=$1
mkdir -p "$built"
c++ -std=c++17 -shared -fPIC -Wl,-Bsymbolic,-soname,libcuda.so.1 "$here/driver.cpp" -o "$built/libcuda.so.1"
c++ -std=c++17 -I"$here/../../../kernels/include" "$here/player.cpp" -ldl -o "$built/player"
cat <<END
play() { LD_LIBRARY_PATH=${built@Q}:\$LD_LIBRARY_PATH ${built@Q}/player ${here@Q}/kernels.ptx "\$@"; }
# total HITS VISITS: counts that many at the site \`a\`.
total() { play first "\$1" "\$2"; }
END

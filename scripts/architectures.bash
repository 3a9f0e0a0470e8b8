# shellcheck shell=bash disable=SC2034 # Its variables are for the scripts that source it.
# Builds and runs programs for either architecture, under Debian's names: amd64 and arm64. Source tools.bash first.

declare -A machines=([amd64]=x86_64 [arm64]=aarch64)
case $(uname -m) in
  x86_64) native=amd64 foreign=arm64 ;;
  aarch64) native=arm64 foreign=amd64 ;;
  *) echo "error: lapps runs on x86-64 and arm64 only" >&2 && exit 1 ;;
esac
foreign_system=${machines[$foreign]}-linux-gnu
foreign_target=${machines[$foreign]}-unknown-linux-gnu

# architecture_of BINARY, by the machine in its ELF header.
architecture_of() {
  case $(($(od --address-radix=n --skip-bytes=18 --read-bytes=2 --format=u2 "$1"))) in
    62) echo amd64 ;;
    183) echo arm64 ;;
    *) echo "error: $1 is no program for x86-64 or arm64" >&2 && return 1 ;;
  esac
}

# Sets `emulator` to the command that runs a program of the other architecture, and tells cargo of it and of the linker.
need_foreign() {
  local variable=${foreign_target^^}
  need "$foreign_system-gcc" "gcc-${foreign_system/_/-}" ""
  [[ -e /usr/$foreign_system/include/stdio.h ]] || from_apt "libc6-dev-$foreign-cross" ||
    missing "the C library for $foreign" "install the Debian package libc6-dev-$foreign-cross"
  need "qemu-${machines[$foreign]}-static" qemu-user-static ""
  [[ -d $(rustc --print target-libdir --target "$foreign_target") ]] || rustup target add "$foreign_target" ||
    missing "Rust's library for $foreign" "run: rustup target add $foreign_target"
  emulator=("qemu-${machines[$foreign]}-static" -L "/usr/$foreign_system")
  export "CARGO_TARGET_${variable//-/_}_LINKER=$foreign_system-gcc" "CARGO_TARGET_${variable//-/_}_RUNNER=${emulator[*]}"
}

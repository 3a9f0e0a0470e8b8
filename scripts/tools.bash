# shellcheck shell=bash
# Finds or installs the tools that the linters and the tests use. The other scripts source it.
#
# A tool on PATH is used as it is. A missing one comes from apt, where that needs no password, or else from
# conda-forge through micromamba, into the user's cache folder.

tools="${XDG_CACHE_HOME:-$HOME/.cache}/lapps/tools"
autobahn="autobahntestsuite==25.10.1"
PATH="$PATH:$tools/bin"

have() { command -v "$1" > /dev/null; }

say() { printf '\n== %s\n' "$*" >&2; }

# shellcheck disable=SC1091 # The file is the system's.
debian_release() { (source /etc/os-release && echo "$VERSION_CODENAME"); }

# missing COMMAND REMEDY
missing() {
  printf 'error: %s is not on PATH and could not be installed\n  help: %s\n' "$1" "$2" >&2
  exit 1
}

# from_apt PACKAGE
from_apt() {
  local apt_get=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  have apt-get || return
  if ((EUID != 0)); then
    sudo -n true 2> /dev/null || return
    apt_get=(sudo -n "${apt_get[@]}")
  fi
  say "installing $1 with apt"
  # One unreachable source fails the update, while the others may still have the package.
  "${apt_get[@]}" update || true
  "${apt_get[@]}" install --yes --no-install-recommends "$1" > /dev/null
}

# from_conda PACKAGE...: makes the environment $tools/PACKAGE, named after the first.
from_conda() {
  have micromamba || return
  say "installing $* with micromamba, in $tools"
  micromamba create --quiet --yes --prefix "$tools/${1%%=*}" --override-channels --channel conda-forge "$@"
}

# expose ENVIRONMENT COMMAND: puts one command on PATH, so that the rest of its environment hides nothing.
expose() {
  mkdir -p "$tools/bin"
  printf '#!/usr/bin/env bash\nexec %q "$@"\n' "$tools/$1/bin/$2" > "$tools/bin/$2"
  chmod +x "$tools/bin/$2"
}

# need COMMAND APT_PACKAGE CONDA_PACKAGE, with "" where there is no such package.
need() {
  local command=$1 apt=$2 conda=$3
  have "$command" && return
  [[ $apt ]] && from_apt "$apt" && return
  [[ $conda ]] && from_conda "$conda" && expose "$conda" "$command" && return
  missing "$command" "install ${apt:+the Debian package $apt}${apt:+${conda:+, or }}${conda:+the conda-forge package \
$conda (this script does that itself once micromamba is on PATH)}"
}

# need_library FILE APT_PACKAGE OTHERWISE: the server looks for it in the system's folders, so conda-forge is no help.
need_library() {
  local folder
  for folder in /usr/local/lib {/usr,}/lib{/*-linux-gnu,64,}; do
    [[ -e $folder/$1 ]] && return
  done
  from_apt "$2" && return
  printf 'error: %s is missing and could not be installed\n  help: install the Debian package %s, or %s\n' "$@" >&2
  exit 1
}

# need_cargo SUBCOMMAND COMPONENT
need_cargo() {
  have cargo || missing cargo "install Rust with rustup"
  cargo "$1" --version &> /dev/null || rustup component add "$2" ||
    missing "cargo $1" "install the Rust component $2"
}

# The Autobahn test suite runs on Python 2.7 only, which Debian has dropped.
need_wstest() {
  have wstest && return
  from_conda python=2.7 pip && "$tools/python/bin/pip" install --quiet "$autobahn" && expose python wstest && return
  missing wstest "put micromamba on PATH and run this again, or with Python 2.7 run: pip install $autobahn"
}

# need_redis VERSION: puts that release on PATH, as redis-server-VERSION.
need_redis() {
  local command=redis-server-$1
  have "$command" && return
  say "installing Redis $1 with micromamba, in $tools"
  have micromamba &&
    micromamba create --quiet --yes --prefix "$tools/$command" --override-channels --channel conda-forge "redis-server=$1" &&
    mkdir -p "$tools/bin" && ln -sf "$tools/$command/bin/redis-server" "$tools/bin/$command" && return
  missing "$command" "put micromamba on PATH and run this again, or link that name to the server of Redis $1"
}

# Under root the tests run it as nobody, who cannot read root's cache folder.
need_postgres() {
  local tools=$tools
  ((EUID != 0)) || tools=/var/cache/lapps/tools
  PATH="$PATH:$tools/postgresql/bin"
  have initdb || compgen -G "/usr/lib/postgresql/*/bin/initdb" > /dev/null ||
    from_apt postgresql || from_conda postgresql ||
    missing initdb "install the Debian package postgresql, or put micromamba on PATH and run this again"
}

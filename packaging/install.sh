#!/bin/sh
# Installs the cordon that lies beside this script, or upgrades to it. A copy of it in the prefix removes cordon again.
set -eu
umask 022
unset CDPATH

record=share/cordon/installed-files
record_format='cordon installed files, format 1'
remover=share/cordon/uninstall.sh

usage() {
    cat <<'END'
usage: install.sh [--prefix FOLDER] [--destdir ROOT]   install or upgrade; the default prefix is ~/.local
       install.sh --uninstall [--prefix FOLDER]        remove what it installed, as PREFIX/share/cordon/uninstall.sh does

--destdir is for packagers: the files go beneath ROOT, and no record is kept of them.
END
}

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

die() {
    say "$@"
    exit 1
}

is_there() { [ -e "$1" ] || [ -L "$1" ]; }

# usage: replaced TEXT OLD NEW
replaced() {
    rest=$1
    while [ "${rest#*"$2"}" != "$rest" ]; do
        printf '%s%s' "${rest%%"$2"*}" "$3"
        rest=${rest#*"$2"}
    done
    printf '%s\n' "$rest"
}

# Without `.`, `..` or doubled slashes, and with its links as they are. The root is the empty string.
absolute() (
    set -f
    case $1 in /*) given=$1 ;; *) given=$PWD/$1 ;; esac
    IFS=/ path=
    for name in $given; do
        case $name in '' | .) ;; ..) path=${path%/*} ;; *) path=$path/$name ;; esac
    done
    printf '%s\n' "$path"
)

# The same with its links followed, as far as it exists.
physical() {
    if [ -d "$1/" ]; then absolute "$(cd "$1/" && pwd -P)"; else printf '%s/%s\n' "$(physical "${1%/*}")" "${1##*/}"; fi
}

check_download() {
    [ -e "$here/bin/cordon" ] || die "there is no bin/cordon in $here; unpack the whole tarball, and run the copy in it"
    damage=$(cd "$here" && sha256sum -c SHA256SUMS 2>&1) ||
        die "these files are damaged; download cordon again: $(printf '%s\n' "$damage" | grep -v ': OK$')"
}

# Running it decides, since distributions add functions to their glibc without changing its version.
check_system() {
    if failure=$("$here/bin/cordon" --version 2>&1); then return; fi
    read -r system glibc <"$here/templates/needs"
    way_out="use a newer system, or build from source, which takes glibc 2.34"
    this=$(uname -s)-$(uname -m)
    [ "$this" = "$system" ] || die "this cordon is for $system, and this machine is $this; get that build, or build from source"
    present=$(getconf GNU_LIBC_VERSION 2>/dev/null) ||
        die "cordon needs glibc $glibc or later, and this system has another C library, as Alpine has musl"
    case $failure in
    *GLIBC_*) die "this cordon needs glibc $glibc or later, and this system has $present; $way_out" ;;
    *) die "cordon does not start from $here: $failure" ;;
    esac
}

# Prints the names in the prefix's record. Those that end in a slash are folders that the installer made.
recorded() {
    [ -e "$target/$record" ] || return 0
    [ "$(head -n 1 "$target/$record")" = "$record_format" ] ||
        die "$target/$record is damaged, or from a later cordon; run $target/$remover, or delete the record"
    ! grep -qE '(^|/)\.\.(/|$)|^/|^$' "$target/$record" || die "$target/$record names a file outside the prefix; delete it"
    sed 1d "$target/$record"
}

# Folder and quoting are as in packaging/meson.build.
make_units() {
    daemon=$prefix/bin/cordond
    case $prefix in /usr | /usr/local) units=lib/systemd/user ;; *) units=share/systemd/user ;; esac
    case $daemon in
    *[\"\'\\]*)
        say "installed no units, since systemd takes no quote or backslash in a program's path"
        return
        ;;
    *[\ %\$]*) daemon=\":$(replaced "$daemon" % %%)\" ;;
    esac
    mkdir -p "$made/$units"
    cp "$here/templates/cordond.socket" "$made/$units"
    replaced "$(cat "$here/templates/cordond.service.in")" @cordond@ "$daemon" >"$made/$units/cordond.service"
}

# AppArmor knows a program by its path without links.
make_apparmor_profile() {
    programs=$prefix/bin
    if [ -z "$destdir" ]; then programs=$(physical "$programs"); fi
    case $programs in
    *[\"\\*?{}^\[\]]*) say "installed no AppArmor profile, since it cannot name $programs" ;;
    *) replaced "$(cat "$here/templates/apparmor-profile.in")" @bindir@ "$programs" >"$made/share/cordon/apparmor-profile" ;;
    esac
}

list_files() {
    (cd "$here" && find bin share ! -type d)
    (cd "$made" && find . ! -type d | cut -c 3-)
}

# An installation by meson, or by an older ./dev, has no record but does have share/cordon.
refuse_to_overwrite() {
    while IFS= read -r file; do
        if [ -d "$target/$file" ] && [ ! -L "$target/$file" ]; then die "$target/$file is a folder; move it away"; fi
        if is_there "$target/$file" && [ ! -d "$target/share/cordon" ]; then
            die "$target/$file exists, and no cordon is installed there; move it away, or choose another --prefix"
        fi
    done <"$work/files"
}

# usage: make_folder NAME, beneath the prefix
make_folder() {
    if [ -d "$target/$1" ]; then return; fi
    case $1 in */*) make_folder "${1%/*}" ;; esac
    mkdir "$target/$1"
    printf '%s/\n' "$1" >>"$work/folders"
}

# Beside its place, so that it arrives by a rename: a program that is running cannot be written.
draft_of() { draft=$target/${1%/*}/.${1##*/}.cordon-new; }

write_drafts() {
    while IFS= read -r file; do
        make_folder "${file%/*}"
        draft_of "$file"
        original=$here/$file
        if [ -e "$made/$file" ]; then original=$made/$file; fi
        if is_there "$draft"; then rm "$draft"; fi
        cp -P "$original" "$draft"
        if [ -L "$draft" ]; then continue; fi
        case $file in bin/* | "$remover") chmod 755 "$draft" ;; *) chmod 644 "$draft" ;; esac
    done <"$work/files"
}

# usage: remove_names FILE. Folders go last, the deepest first, and only if they are empty.
remove_names() {
    grep -v '/$' "$1" | while IFS= read -r file; do rm -f "$target/$file"; done
    grep '/$' "$1" | LC_ALL=C sort -r | while IFS= read -r folder; do rmdir "$target/$folder" 2>/dev/null || true; done
}

undo_drafts() {
    while IFS= read -r file; do
        draft_of "$file"
        rm -f "$draft" 2>/dev/null || true
    done <"$work/files"
    remove_names "$work/folders"
}

# usage: write_record LIST...
write_record() {
    draft_of "$record"
    { echo "$record_format" && LC_ALL=C sort -u "$@"; } >"$draft"
    mv -f "$draft" "$target/$record"
}

# Nothing is replaced until everything has been copied, so a full disk leaves the old installation whole.
install_files() {
    mkdir -p "$target/" 2>/dev/null || die "cannot make $target; run this as root, or choose another --prefix"
    : >"$work/folders"
    trap 'undo_drafts; rm -rf "$work"; say "cannot install into $target; run this as root, or choose another --prefix"' EXIT
    write_drafts
    # The old names too, in case this is cut short.
    if [ -z "$destdir" ]; then write_record "$work/old" "$work/files" "$work/folders"; fi
    while IFS= read -r file; do
        draft_of "$file"
        if [ -L "$target/$file" ] && [ -d "$target/$file" ]; then rm "$target/$file"; fi
        mv -f "$draft" "$target/$file"
    done <"$work/files"
    trap 'rm -rf "$work"' EXIT
}

remove_outdated_files() {
    grep -vxF -f "$work/files" "$work/old" >"$work/outdated" || true
    remove_names "$work/outdated"
    grep '/$' "$work/old" >>"$work/folders" || true
    write_record "$work/files" "$work/folders"
}

has_libssl() {
    for library in /usr/lib*/libssl.so.3 /usr/lib/*/libssl.so.3 /lib*/libssl.so.3; do
        if [ -e "$library" ]; then return 0; fi
    done
    PATH=$PATH:/sbin:/usr/sbin ldconfig -p 2>/dev/null | grep -qF libssl.so.3
}

advise() {
    say "installed $("$here/bin/cordon" --version) in ${prefix:-/}; to remove it, run $prefix/$remover"
    command -v bwrap >/dev/null ||
        say "install the bubblewrap package: without it cordon uses its landlock backend, which has no namespaces"
    has_libssl || say "install OpenSSL 3: without libssl.so.3, what needs TLS, secrets or signatures is refused"
    if [ -s "$work/old" ]; then say "if cordond is running, it is the old one; \`cordon service install\` restarts it"; fi
    found=$(command -v cordon) || found=
    if [ -z "$found" ]; then
        say "add $prefix/bin to PATH, then run \`cordon doctor\`"
    elif [ "$(physical "$(absolute "${found%/*}")")" != "$(physical "$prefix/bin")" ]; then
        say "PATH finds $found first; put $prefix/bin before it, then run \`cordon doctor\`"
    else
        say "now run \`cordon doctor\`"
    fi
}

install_cordon() {
    check_download
    if [ -z "$destdir" ]; then check_system; fi
    [ "$(physical "$target")" != "$here" ] || die "the prefix is the unpacked tarball itself; run bin/cordon as it is"
    recorded >"$work/old"
    made=$work/made
    mkdir -p "$made/share/cordon"
    make_units
    make_apparmor_profile
    if [ -z "$destdir" ]; then cp "$here/install.sh" "$made/$remover"; fi
    list_files >"$work/files"
    refuse_to_overwrite
    install_files
    if [ -n "$destdir" ]; then return; fi
    remove_outdated_files
    advise
}

# The units that `cordon service install` wrote would be left to start a program that is gone.
remove_service() {
    unit=${XDG_CONFIG_HOME:-${HOME:-}/.config}/systemd/user/cordond.service
    daemon=$(physical "$prefix/bin")/cordond
    grep -qsxF -e "ExecStart=$daemon" -e "ExecStart=\":$(replaced "$daemon" % %%)\"" "$unit" || return 0
    "$prefix/bin/cordon" service uninstall || say "the daemon's units are left in ${unit%/*}; stop and delete them"
}

uninstall_cordon() {
    [ -e "$target/$record" ] || die "this script installed no cordon in ${prefix:-/}; name the right one with --prefix"
    recorded >"$work/old"
    [ -w "$target/${record%/*}" ] || die "cannot write to $target; run this as the user who installed cordon"
    remove_service
    echo "$record" >>"$work/old"
    remove_names "$work/old"
    say "removed cordon from ${prefix:-/}; each user's data stays in ~/.local/state/cordon and ~/.cache/cordon"
}

here=$(cd -- "$(dirname -- "$0")" && pwd -P)
action=install_cordon prefix=${HOME:+$HOME/.local} destdir=
if [ "${0##*/}" = "${remover##*/}" ]; then
    action=uninstall_cordon prefix=$(absolute "$(dirname -- "$0")/../..")/
fi
while [ $# -gt 0 ]; do
    case $1 in
    --prefix=*) prefix=${1#*=} ;;
    --destdir=*) destdir=${1#*=} ;;
    --prefix | --destdir)
        [ -n "${2:-}" ] || die "$1 needs a folder"
        if [ "$1" = --prefix ]; then prefix=$2; else destdir=$2; fi
        shift
        ;;
    --uninstall) action=uninstall_cordon ;;
    -h | --help) usage && exit ;;
    *) say "unknown argument $1" && usage >&2 && exit 64 ;;
    esac
    shift
done
case $prefix in
'') die "there is no prefix; set HOME, or add --prefix FOLDER" ;;
*[[:cntrl:]]*) die "the prefix holds a control character; choose another" ;;
# A shell leaves the tilde in --prefix=~/x.
\~ | \~/*) prefix=${HOME:?}${prefix#?} ;;
esac
prefix=$(absolute "$prefix")
target=$destdir$prefix

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
$action

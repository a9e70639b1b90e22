# shellcheck shell=bash disable=SC2034
# The beginning of each script that packs an artifact. Its arguments are OUTPUT VERSION-HEADER
# PROGRAM NOTICES FILE..., and it is left in an empty directory.
set -euo pipefail
umask 022
export LC_ALL=C SOURCE_DATE_EPOCH=1767225600

output=$PWD/$1 program=$PWD/$3 notices=$PWD/$4
version=$(sed -n 's/.* kVersion\[\] = "\(.*\)";/\1/p' "$2")
case $(readelf --file-header "$program") in
  *X86-64*) architecture=amd64 ;;
  *AArch64*) architecture=arm64 ;;
  *) echo "$program is for neither amd64 nor arm64" >&2 && exit 1 ;;
esac
declare -A files # By name, without the directory.
for file in "${@:5}"; do files[${file##*/}]=$PWD/$file; done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit

# pack TAR-ARGUMENT...: writes an archive that depends on nothing but the files' names and contents.
pack() {
  tar --create --format=ustar --sort=name --mtime="@$SOURCE_DATE_EPOCH" --owner=0 --group=0 --numeric-owner "$@"
}

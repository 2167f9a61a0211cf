#!/bin/sh
# Builds the Dockerfile with no registry and no container engine, on a base bootstrapped from Debian's packages, then
# runs the demo in the image. Needs root, buildah and debootstrap.
set -eu
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
export BUILDAH_ISOLATION=chroot
buildah() { command buildah --root "$work/images" --runroot "$work/run" --storage-driver vfs "$@"; }

debootstrap --variant=minbase --include=python3-venv,ca-certificates bookworm "$work/base" >"$work/log" ||
    { tail "$work/log"; exit 1; }
# The build trusts the package mirrors that this host trusts.
cp /etc/ssl/certs/ca-certificates.crt "$work/base/etc/ssl/certs/"
base=$(buildah from scratch)
buildah add --quiet "$base" "$work/base" /
buildah commit --quiet --rm "$base" localhost/base

buildah build --pull-never --build-arg BASE=localhost/base --tag localhost/driftmon .

container=$(buildah from --pull-never localhost/driftmon)
root=$(buildah mount "$container")
test "$(buildah run "$container" id -u)" = 65532
touch "$work/before"
buildah run "$container" driftmon demo
written=$(find "$root" -type f -user 65532 -newer "$work/before" -not -path "$root/tmp/*")
test -z "$written" || { echo "The demo wrote outside /tmp: $written"; exit 1; }
echo "The image works: $(du -sm "$root" | cut -f1) MB unpacked."

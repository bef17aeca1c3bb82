#!/bin/sh
# Builds the Dockerfile with no container engine and no registry of images: buildah in a chroot, on a base of Debian's
# packages. The base is made once. To make it anew: buildah rmi localhost/berth-base
set -eu
cd "$(dirname "$0")/.."

base=localhost/berth-base
image=${1:?usage: image.sh NAME:TAG}

fail() {
  echo "$1" >&2
  exit 1
}

for tool in buildah debootstrap; do
  command -v "$tool" >/dev/null || fail "$tool is not on PATH. On Debian: apt-get install buildah debootstrap"
done
[ "$(id -u)" = 0 ] || fail "debootstrap needs root."

work=$(mktemp -d)
container=
clean_up() {
  [ -z "$container" ] || buildah rm "$container" >/dev/null
  rm -rf --one-file-system "$work"
}
trap clean_up EXIT
trap 'exit 130' INT TERM

if ! buildah inspect --type=image "$base" >/dev/null 2>&1; then
  echo "Making $base (once)"
  debootstrap --variant=minbase --include=ca-certificates,python3-venv,python-is-python3 \
    bookworm "$work/root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >"$work/log" 2>&1 || fail "$(tail "$work/log")"
  rm -f "$work"/root/var/cache/apt/archives/*.deb
  # As in the official Python image, the standard library comes uncompiled.
  find "$work/root/usr/lib" -name __pycache__ -prune -exec rm -r {} +
  container=$(buildah from scratch)
  buildah add --quiet "$container" "$work/root" /
  buildah config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
  buildah commit --quiet "$container" "$base"
fi

# The build's pip takes this machine's index and authorities from a mount, so that the image keeps neither.
pip_setting() {
  .venv/bin/pip config get "global.$1" 2>/dev/null || true
}
index=${PIP_INDEX_URL:-$(pip_setting index-url)}
authorities=${PIP_CERT:-$(pip_setting cert)}
mkdir -p "$work/pip"
[ -z "$authorities" ] || cp "$authorities" "$work/pip/ca.crt"
printf '%s\n' '[global]' ${index:+"index-url = $index"} ${authorities:+"cert = /etc/xdg/pip/ca.crt"} >"$work/pip/pip.conf"

buildah build --isolation=chroot --pull-never --build-arg "BASE=$base" --volume "$work/pip:/etc/xdg/pip:ro" \
  --tag "$image" .

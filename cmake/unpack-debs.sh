#!/bin/sh
# Usage: unpack-debs.sh FOLDER PACKAGE...
# Unpacks Debian packages into a folder, with the dependencies that the system lacks. It needs no root.
set -eu
mkdir -p "$1"
folder=$(cd "$1" && pwd)
shift
state=$folder/apt
mkdir -p "$state/lists/partial" "$state/archives/partial"

fetch() {
  apt-get -qq -o Dir::State::Lists="$state/lists" -o Dir::Cache="$state" -o Debug::NoLocking=true \
    -o APT::Sandbox::User="$(id -un)" "$@"
}
fetch update || true  # One unreachable source must not hide the others.
fetch install --download-only --reinstall --no-install-recommends "$@"
for archive in "$state"/archives/*.deb; do
  dpkg --extract "$archive" "$folder"
  rm "$archive"
done

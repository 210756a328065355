#!/usr/bin/env bash
# Builds selfhost without cgo for each platform, and writes the archives and their SHA256SUMS.
#
#   packaging/build.sh [VERSION]    the version defaults to what git describes
#
#   PLATFORMS="linux/amd64"         instead of all those in packaging/platforms
#   DIST=folder                     instead of dist/ in the checkout
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
version=${1:-$(git -C "$root" describe --tags --always --dirty 2>/dev/null || echo dev)}
if [[ ! $version =~ ^[A-Za-z0-9][A-Za-z0-9._+-]*$ ]]; then
	echo "build.sh: \"$version\" cannot be a version; use letters, digits and . _ + -, as in: packaging/build.sh v1.2.0" >&2
	exit 2
fi

mkdir -p "${DIST:=$root/dist}"
dist=$(cd "$DIST" && pwd)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
cd "$stage"

# Unpacked by root, the files must belong to root and be readable by the service's user.
umask 022
case $(tar --version) in
*GNU*) as_root=(--owner=0 --group=0 --numeric-owner) ;;
*) as_root=(--uid 0 --gid 0 --numeric-owner) ;;
esac

archives=()
for platform in ${PLATFORMS:-$(<"$root/packaging/platforms")}; do
	os=${platform%/*} arch=${platform#*/}
	name=laneway_${version}_${os}_${arch}
	mkdir "$name"
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch \
		go build -C "$root" -trimpath -ldflags "-s -w -X main.version=$version" -o "$stage/$name/" ./cmd/selfhost
	cp -R "$root"/{LICENSE,README.md,docs} "$name/"
	if [[ $os == linux ]]; then
		cp "$root/packaging/laneway.service" "$name/"
	fi

	if [[ $os == windows ]]; then
		archive=$name.zip
		zip -qrX "$archive" "$name"
	else
		archive=$name.tar.gz
		COPYFILE_DISABLE=1 tar "${as_root[@]}" -czf "$archive" "$name"
	fi
	archives+=("$archive")
	echo "$dist/$archive"
done

if command -v sha256sum >/dev/null; then
	sha256sum "${archives[@]}"
else
	shasum -a 256 "${archives[@]}"
fi >SHA256SUMS
mv "${archives[@]}" SHA256SUMS "$dist/"

#!/usr/bin/env bash
# Stands in for `docker build` and `docker push` beside the node of node.sh, where nothing can be pulled.
# Buildah builds, and a push goes straight into the node's containerd.
#
# The project's Dockerfile gets its programs from the folder in PROGRAMS, since a release build
# takes many minutes, and its base image has just the libraries that they link to.
set -euo pipefail
readonly verb=$1
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

buildah() {
    command buildah --storage-driver vfs "$@"
}

case $verb in
build)
    install --strip -D --target-directory "$work/out" "$PROGRAMS"/{gpujob-operator,gpuctl}
    mkdir "$work/base"
    ldd "$work"/out/* | grep -oP '\s\K/\S+' | sort -u | xargs cp --parents --dereference -t "$work/base"
    base=$(buildah from scratch)
    buildah copy --quiet "$base" "$work/base" /
    buildah commit --quiet --rm "$base" localhost/base >&2
    buildah build --quiet --isolation chroot --pull-never \
        --build-arg BASE_IMAGE=localhost/base --build-context "build=$work" "$@" >&2
    ;;
push)
    buildah push --quiet "$1" "docker-archive:$work/image.tar:$1"
    ctr --namespace k8s.io images import --snapshotter native "$work/image.tar" >&2
    ;;
*)
    echo "the stand-in for docker knows only build and push" >&2
    exit 2
    ;;
esac

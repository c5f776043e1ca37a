# Pushing a tag such as v0.2.0 publishes the package and updates v0, the tag that workflows use.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions: {}

jobs:
  build:
    name: Test and build
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@6d4fd22b20465ccc0f7354476588e8df7c9ca0e0 # v7.1.0
        with:
          python-version-file: .python-version
      - uses: actions/setup-node@949feb2413d6458794dcd2491c4babbbce0c15c1 # v7.1.0
        with:
          node-version: 26
          package-manager-cache: false
      - run: .ci/run
      - run: make dist
      - name: Check that the tag is the package's version
        run: ls "dist/proofbot-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        with:
          name: dist
          path: dist/proofbot-*

  package:
    name: Publish the package
    needs: build
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      id-token: write # trusted publishing, with no stored token
    steps:
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          name: dist
          path: dist
      - uses: pypa/gh-action-pypi-publish@7245906fb61fa33a13554f9d5fb856fe61758086 # v1.14.3

  action:
    name: Publish the action
    needs: package
    runs-on: ubuntu-latest
    permissions:
      contents: write # to create the release and update the major version tag
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes
      - name: Move the major version's tag
        run: |
          tag=tags/${GITHUB_REF_NAME%%.*}
          refs=repos/$GH_REPO/git/refs
          gh api -X PATCH "$refs/$tag" -f sha="$GITHUB_SHA" -F force=true ||
            gh api "$refs" -f ref="refs/$tag" -f sha="$GITHUB_SHA"

# The files' names are the ones that scripts/action downloads.
name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

jobs:
  build:
    strategy:
      matrix:
        include:
          - { arch: x86_64, runner: ubuntu-24.04 }
          - { arch: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    permissions:
      contents: read
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: scripts/setup
      - name: Build a static binary
        run: |
          target=$ARCH-unknown-linux-musl
          sudo timeout 300 apt-get -qq update
          sudo timeout 300 apt-get -qq install --yes musl-tools
          rustup target add "$target"
          env "CC_${target//-/_}=musl-gcc" cargo build --release --locked --target "$target"
          cp "target/$target/release/skillgate" "skillgate-$ARCH-linux"
        env:
          SKILLGATE_ACTION: ${{ github.repository }}@${{ github.sha }}
      - name: Check that it has the tag's version, and runs a skill
        run: |
          test "$("./skillgate-$ARCH-linux" --version)" = "skillgate ${GITHUB_REF_NAME#v}"
          "./skillgate-$ARCH-linux" run repo-report --dry-run
      - name: Generate the schema, the man page and the completions
        if: matrix.arch == 'x86_64'
        run: scripts/reference "./skillgate-$ARCH-linux" .
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ matrix.arch }}
          path: |
            skillgate-*
            skillgate.schema.json

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write # for the release
      id-token: write # for its provenance
      attestations: write
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          merge-multiple: true
      - name: List the digests
        run: |
          sha256sum skillgate* >SHA256SUMS
          echo "$GITHUB_SHA" >COMMIT
      - uses: actions/attest-build-provenance@a2bbfa25375fe432b6a289bc6b6cd05ecd0c4c32 # v4.1.0
        with:
          subject-checksums: SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes skillgate* SHA256SUMS COMMIT
        env:
          GH_TOKEN: ${{ github.token }}

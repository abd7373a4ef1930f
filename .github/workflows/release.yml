name: Release

on:
  push:
    tags: ["v*"]

jobs:
  build:
    strategy:
      matrix:
        include:
          - { os: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-latest, target: aarch64-apple-darwin }
          - { os: windows-latest, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      - run: .ci/archive "${{ matrix.target }}"
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/setup-node@v4
        with:
          node-version: 26
      - name: Build the wheel, and run the main job from it
        run: |
          python -m pip install 'maturin>=1.16,<2'
          maturin build --release --locked -m bindings/python/Cargo.toml -o target/archive
          python -m pip install target/archive/*.whl
          python -m surefetch run examples/urls.txt --job target/wheel-job --provider sandbox
      - name: Build the npm archive, and load it
        working-directory: bindings/node
        run: |
          npm install --no-package-lock
          mv "$(npm pack --silent)" "../../target/archive/surefetch-node-${{ matrix.target }}.tgz"
          node -e 'require(".")'
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: |
            target/archive/*.tar.gz
            target/archive/*.whl
            target/archive/*.tgz

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum -- *.tar.gz *.whl *.tgz > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes -- *.tar.gz *.whl *.tgz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}

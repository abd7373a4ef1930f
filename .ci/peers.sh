# Sourced from the repository's root. Installs the vendors' SDKs and the checkers, and puts their Python on PATH.
[[ -x target/venv/bin/python ]] || python3 -m venv target/venv
export PATH="$PWD/target/venv/bin:$PATH"
python -m pip install --quiet --disable-pip-version-check -r bench/requirements.txt
npm install --prefix bench --silent --no-package-lock --no-audit --no-fund

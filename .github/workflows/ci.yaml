name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: bash .ci/run

  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: helm/kind-action@v1
        with:
          install_only: true
      - run: make kind
      - name: Run the example workload
        run: |
          kubectl apply -f deploy/example.yaml
          kubectl rollout status deployment/berth-example --timeout=2m
      - name: Scrape the leader
        run: make metrics | grep '^scheduler_schedule_attempts_total.*result="scheduled"'
      - name: Show the scheduler's logs
        if: failure()
        run: kubectl -n berth-system logs --selector app.kubernetes.io/name=berth --prefix --tail=200

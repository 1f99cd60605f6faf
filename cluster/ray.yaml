# A Ray cluster that is already running, through its Jobs API. Every node needs neon-hpc and must see the store.
# If the cluster wants a token, put it in RAY_AUTH_TOKEN or ~/.ray/auth_token.
kind: ray
address: http://127.0.0.1:8265    # the dashboard
# python: python                  # on the cluster; by default, the path of the Python that submits
# nodes: 20                       # with cpus, gpus and memory for each: what an autoscaler can add
# setup: []                       # shell lines to run before the driver

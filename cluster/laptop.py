"""Worker processes on this machine, with Dask's dashboard. Everything listens on loopback.

python cluster/laptop.py DATA MODEL
"""

import sys

from distributed import Client, LocalCluster

import pgm_dask as pgm

if __name__ == "__main__":  # each worker process imports this file again
    data, model = sys.argv[1:]
    cluster = LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:8787")
    with cluster, Client(cluster) as client:
        print("Dashboard:", client.dashboard_link)
        pgm.learn_bn(data, client=client).save(model)

# SPDX-License-Identifier: BSD-3-Clause
"""Sluice beside its peers: what `./dev bench` runs.

groups says what is compared, contenders and mpi how each program is run, and rounds how runs are
paired. They fill in results, from which table and plots are drawn.
"""

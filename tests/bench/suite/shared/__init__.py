# SPDX-License-Identifier: BSD-3-Clause
"""The group `shared`: Sluice beside kernel TCP, on bad paths and on busy CPUs.

A scene describes one run, and stage plays it in a bed of its own. rows says which scenes make up
each row and how they are judged, and group runs the rows.
"""

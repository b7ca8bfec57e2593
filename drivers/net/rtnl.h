/* SPDX-License-Identifier: BSD-3-Clause */
/* The kernel's links, routes and neighbours, read over rtnetlink. It needs no privilege. */
#ifndef SLUICE_DRIVERS_NET_RTNL_H
#define SLUICE_DRIVERS_NET_RTNL_H

#include <rte_ether.h>

#include "drivers/net/addr.h"

struct rtnl {
	struct mnl_socket *queries;
	struct mnl_socket *events;
	unsigned int query_count; /* the caller may clear it */
};

struct rtnl_link {
	struct rte_ether_addr mac;
	uint32_t mtu;
	bool ethernet;
	bool arp;
	bool up;
	bool carrier;
	bool promiscuous;
};

struct rtnl_route {
	unsigned int ifindex;
	uint32_t next_hop; /* the gateway, or the destination itself */
	uint32_t mtu;	   /* set on the route or learnt from ICMP; otherwise zero */
	bool plain;	   /* unicast to an IPv4 neighbour, with no tunnel */
};

enum rtnl_neighbour {
	NEIGHBOUR_UNKNOWN,
	NEIGHBOUR_ASKED,  /* and has yet to answer */
	NEIGHBOUR_FAILED, /* to answer */
	NEIGHBOUR_STALE,  /* the kernel will check the address when it next uses it */
	NEIGHBOUR_FRESH,
};

enum rtnl_change {
	RTNL_NO_MORE,
	RTNL_OTHER,
	RTNL_NEIGHBOUR,
	RTNL_ROUTES,
	RTNL_LINK, /* or anything else, since news was lost */
};

/* Each int is 0 or a negative errno. Addresses are in network byte order. */
int rtnl_open(struct rtnl *rtnl, bool with_events);
/* Also after a failed open, after which each query fails too. */
void rtnl_close(struct rtnl *rtnl);

int rtnl_link_get(struct rtnl *rtnl, unsigned int ifindex, struct rtnl_link *link);
int rtnl_route_get(struct rtnl *rtnl, uint32_t from, uint32_t to, struct rtnl_route *route);
enum rtnl_neighbour rtnl_neighbour_get(struct rtnl *rtnl, unsigned int ifindex, uint32_t host,
				       struct rte_ether_addr *mac);

/* Readable when rtnl_change_read() has something to tell. */
int rtnl_events_fd(const struct rtnl *rtnl);
/* The next thing that may have changed for @ifindex. RTNL_NEIGHBOUR sets *@neighbour. */
enum rtnl_change rtnl_change_read(struct rtnl *rtnl, unsigned int ifindex,
				  struct net_addr *neighbour);

#endif

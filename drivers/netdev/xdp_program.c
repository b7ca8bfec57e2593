/* SPDX-License-Identifier: BSD-3-Clause */
/* The program is short enough to write as instructions, which spares the build a BPF compiler. */
#include "drivers/netdev/xdp_program.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <glob.h>
#include <stdlib.h>

#include "drivers/fd.h"
#include "drivers/net/headers.h"

/*
 * DPDK has libxdp set up each socket, and libxdp attaches a program that takes every frame unless
 * it finds its own already there. It knows its own by these names and this version.
 */
#define LIBXDP_PROGRAM	    "xsk_def_prog"
#define LIBXDP_SOCKETS	    "xsks_map"
#define LIBXDP_SECTION	    "xdp_metadata"
#define LIBXDP_VERSION_NAME "xsk_prog_version"
#define LIBXDP_VERSION	    1

#define MAX_ADDRESSES (1 + DRIVER_MAX_PORTS)

struct address_key {
	uint32_t host;
	uint32_t port;
};

enum {
	R0,
	R1,
	R2,
	R3,
	R4,
	R6 = 6,
	R7,
	STACK = 10
};

/* clang-format off */
#define INSN(op, dst, src, offset, value) \
	{ .code = (op), .dst_reg = (dst), .src_reg = (src), .off = (offset), .imm = (value) }
#define MOVE(dst, src)		   INSN(BPF_ALU64 | BPF_MOV | BPF_X, dst, src, 0, 0)
#define ALU(op, dst, value)	   INSN(BPF_ALU64 | (op), dst, 0, 0, value)
#define LOAD(size, dst, src, at)   INSN(BPF_LDX | BPF_MEM | (size), dst, src, at, 0)
#define LOAD_HEADER(size, field)   LOAD(size, R4, R2, offsetof(struct frame_headers, field))
#define LOAD_CONTEXT(dst, field)   LOAD(BPF_W, dst, R6, offsetof(struct xdp_md, field))
#define LOAD_MAP(dst, fd)	   INSN(BPF_LD | BPF_DW, dst, BPF_PSEUDO_MAP_FD, 0, fd), { 0 }
#define KEY_AT			   (-(int)sizeof(struct address_key))
#define STORE_KEY(field) \
	INSN(BPF_STX | BPF_MEM | BPF_W, STACK, R4, KEY_AT + (int)offsetof(struct address_key, field), 0)
#define CALL(helper)		   INSN(BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_##helper)
#define EXIT			   INSN(BPF_JMP | BPF_EXIT, 0, 0, 0, 0)
/* Leave the frame to the kernel unless the comparison holds. */
#define REQUIRE(op, dst, src, value) \
	INSN(BPF_JMP | (op), dst, src, 2, value), ALU(BPF_MOV, R0, XDP_PASS), EXIT
/* clang-format on */

static int program_load(const struct xdp_steering *steering, int btf_fd, int function_type)
{
	const struct bpf_insn code[] = {
		MOVE(R6, R1),
		LOAD_CONTEXT(R2, data),
		LOAD_CONTEXT(R3, data_end),
		MOVE(R4, R2),
		ALU(BPF_ADD, R4, FRAME_HEADER_BYTES),
		REQUIRE(BPF_JLE | BPF_X, R4, R3, 0),
		MOVE(R7, R2),

		/* Whole UDP datagrams with no IP options. Our others go to the kernel socket. */
		LOAD_HEADER(BPF_H, eth.ether_type),
		REQUIRE(BPF_JEQ, R4, 0, RTE_BE16(RTE_ETHER_TYPE_IPV4)),
		LOAD_HEADER(BPF_B, ip.version_ihl),
		REQUIRE(BPF_JEQ, R4, 0, RTE_IPV4_VHL_DEF),
		LOAD_HEADER(BPF_B, ip.next_proto_id),
		REQUIRE(BPF_JEQ, R4, 0, IPPROTO_UDP),
		LOAD_HEADER(BPF_H, ip.fragment_offset),
		ALU(BPF_AND, R4, RTE_BE16(RTE_IPV4_HDR_MF_FLAG | RTE_IPV4_HDR_OFFSET_MASK)),
		REQUIRE(BPF_JEQ, R4, 0, 0),

		LOAD_HEADER(BPF_W, ip.dst_addr),
		STORE_KEY(host),
		LOAD_HEADER(BPF_H, udp.dst_port),
		STORE_KEY(port),
		LOAD_MAP(R1, steering->addresses_fd),
		MOVE(R2, STACK),
		ALU(BPF_ADD, R2, KEY_AT),
		CALL(map_lookup_elem),
		REQUIRE(BPF_JNE, R0, 0, 0),

		LOAD_MAP(R1, steering->sockets_fd),
		LOAD_CONTEXT(R2, rx_queue_index),
		ALU(BPF_MOV, R3, XDP_PASS), /* if the queue has no socket */
		CALL(redirect_map),
		REQUIRE(BPF_JEQ, R0, 0, XDP_REDIRECT),

		/* Nobody will read its MAC addresses now, so the time takes their place. */
		CALL(ktime_get_ns),
		INSN(BPF_STX | BPF_MEM | BPF_DW, R7, R0, XDP_STAMP_AT, 0),
		ALU(BPF_MOV, R0, XDP_REDIRECT),
		EXIT,
	};
	const struct bpf_func_info function = { .type_id = (uint32_t)function_type };
	struct bpf_prog_load_opts options;

	/* libbpf reads the padding too. */
	memset(&options, 0, sizeof(options));
	options.sz = sizeof(options);
	options.expected_attach_type = BPF_XDP;
	options.prog_btf_fd = (uint32_t)btf_fd;
	options.func_info = &function;
	options.func_info_cnt = 1;
	options.func_info_rec_size = sizeof(function);
	return bpf_prog_load(BPF_PROG_TYPE_XDP, LIBXDP_PROGRAM, "BSD", code, RTE_DIM(code),
			     &options);
}

/* Describe the program, and return its function's type. A version is an array's length. */
static int types_add(struct btf *btf)
{
	const int integer = btf__add_int(btf, "int", sizeof(int), BTF_INT_SIGNED);
	const int version =
		btf__add_ptr(btf, btf__add_array(btf, integer, integer, LIBXDP_VERSION));
	const int variable =
		btf__add_var(btf, LIBXDP_VERSION_NAME, BTF_VAR_GLOBAL_ALLOCATED, version);

	if (btf__add_datasec(btf, LIBXDP_SECTION, sizeof(uint64_t)) < 0 ||
	    btf__add_datasec_var_info(btf, variable, 0, sizeof(uint64_t)) < 0)
		return -ENOMEM;
	return btf__add_func(btf, LIBXDP_PROGRAM, BTF_FUNC_STATIC,
			     btf__add_func_proto(btf, integer));
}

static int program_create(const struct xdp_steering *steering)
{
	struct btf *btf = btf__new_empty();

	if (btf == NULL)
		return -ENOMEM;

	const int function_type = types_add(btf);
	const int err = function_type < 0 ? function_type : btf__load_into_kernel(btf);
	const int fd = err < 0 ? err : program_load(steering, btf__fd(btf), function_type);

	btf__free(btf);
	return fd;
}

int xdp_steering_load(struct xdp_steering *steering, unsigned int queue_count)
{
	*steering = (struct xdp_steering){ -1, -1, -1, -1 };
	steering->addresses_fd =
		bpf_map_create(BPF_MAP_TYPE_HASH, "sluice_ports", sizeof(struct address_key),
			       sizeof(bool), MAX_ADDRESSES, NULL);
	if (steering->addresses_fd < 0)
		return steering->addresses_fd;
	steering->sockets_fd = bpf_map_create(BPF_MAP_TYPE_XSKMAP, LIBXDP_SOCKETS, sizeof(int),
					      sizeof(int), queue_count, NULL);
	if (steering->sockets_fd < 0)
		return steering->sockets_fd;
	steering->program_fd = program_create(steering);
	return RTE_MIN(steering->program_fd, 0);
}

int xdp_steering_attach(struct xdp_steering *steering, unsigned int ifindex)
{
	/* The kernel runs it in the NIC's driver if it can, and just above it otherwise. */
	steering->link_fd = bpf_link_create(steering->program_fd, (int)ifindex, BPF_XDP, NULL);
	return RTE_MIN(steering->link_fd, 0);
}

int xdp_steering_set(struct xdp_steering *steering, struct inet_addr local, bool ours)
{
	const struct address_key key = { .host = local.host, .port = local.port };

	return ours ? bpf_map_update_elem(steering->addresses_fd, &key, &ours, BPF_NOEXIST)
		    : bpf_map_delete_elem(steering->addresses_fd, &key);
}

static uint32_t program_id(int fd)
{
	struct bpf_prog_info info = { 0 };
	uint32_t len = sizeof(info);

	return bpf_obj_get_info_by_fd(fd, &info, &len) == 0 ? info.id : 0;
}

/* libxdp leaks a descriptor of the program for each socket that it sets up. */
static void program_copies_close(int program_fd)
{
	const uint32_t id = program_id(program_fd);
	glob_t paths;

	if (id == 0 || glob("/proc/self/fd/*", GLOB_NOSORT, NULL, &paths) != 0)
		return;
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		const int fd = (int)strtol(strrchr(paths.gl_pathv[i], '/') + 1, NULL, 10);
		char target[32] = "";

		if (fd != program_fd &&
		    readlink(paths.gl_pathv[i], target, sizeof(target) - 1) > 0 &&
		    strcmp(target, "anon_inode:bpf-prog") == 0 && program_id(fd) == id)
			close(fd);
	}
	globfree(&paths);
}

void xdp_steering_close(struct xdp_steering *steering)
{
	program_copies_close(steering->program_fd);
	fd_close(&steering->link_fd);
	fd_close(&steering->program_fd);
	fd_close(&steering->sockets_fd);
	fd_close(&steering->addresses_fd);
}

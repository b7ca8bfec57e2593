/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/endpoint.h"

#include <dlfcn.h>
#include <sys/utsname.h>

#include <sodium.h>

#include "core/key_log.h"
#include "drivers/fd.h"
#include "drivers/module.h"

/* A check takes under 10 us, so a flood of them has at most a fifth of the CPU. */
#define POLL_CHECKS	DRIVER_BURST
#define CHECK_PERIOD_NS (50 * US_NS)

/* A poll does X25519 for one session. One that comes late does one more for each millisecond. */
#define POLL_WORKS     1
#define MAX_LATE_WORKS 7

/* ---- Its life ---- */

void sealing_lay_out(struct sluice_endpoint *ep)
{
	ep->sealing =
		arena_take(&ep->arena, sizeof(struct sealing) +
					       ep->peers.slot_count * sizeof(struct sealing_slot));
}

static int aes_open(struct sluice_endpoint *ep, struct driver_error *error)
{
	const struct aes_ops *ops = ep->world.aes;
	const char *why = "The cipher's module is of another build. Install Sluice again.";

	if (ops == NULL) {
		void *module = module_load("aes", false, error);

		if (module == NULL)
			return -ENOTSUP;

		const struct aes_ops *const *exported = dlsym(module, AES_MODULE_SYMBOL);

		ops = exported != NULL ? *exported : NULL;
	}
	ep->sealing->host.aes = ops != NULL ? ops->open(&why) : NULL;
	return ep->sealing->host.aes != NULL ? 0 : driver_fail(error, -ENOTSUP, "%s", why);
}

/* Hosts behind NATs share addresses, and hosts made from one image may share a name. */
static void site_choose(struct sluice_endpoint *ep)
{
	struct utsname names = { 0 };

	if (ep->world.clock_ns == NULL)
		(void)uname(&names);
	crypto_generichash(ep->sealing->host.site, SITE_BYTES, (const uint8_t *)names.nodename,
			   strlen(names.nodename), (const uint8_t *)&ep->link.driver->addr,
			   sizeof(struct net_addr));
}

static void budget_refill(struct sealing *sealing)
{
	sealing->works_left = POLL_WORKS;
	sealing->checks_left = POLL_CHECKS;
}

int sealing_open(struct sluice_endpoint *ep, const char *key_file, struct driver_error *error)
{
	struct sealing *sealing = ep->sealing;

	sealing->key_log_fd = -1;
	list_init(&sealing->waiting);
	budget_refill(sealing);
	ep->link.features = FEATURE_KEYS | (ep->link.driver->private_link ? FEATURE_PRIVATE : 0);
	if (sodium_init() < 0)
		return driver_fail(error, -ENOTSUP, "libsodium did not start. Install it again.");
	site_choose(ep);

	int err = key_file_anchor(key_file, sealing->path, error);

	if (err == 0)
		err = key_file_read(sealing->path, &sealing->ring, error);
	if (err == 0)
		err = aes_open(ep, error);
	return err != 0 ? err : key_log_open(&sealing->key_log_fd, error);
}

void sealing_close(struct sluice_endpoint *ep)
{
	struct sealing *sealing = ep->sealing;

	sodium_memzero(sealing->slots, ep->peers.used_count * sizeof(*sealing->slots));
	key_file_drop(sealing->ring);
	if (sealing->host.aes != NULL)
		sealing->host.aes->ops->close(sealing->host.aes);
	fd_close(&sealing->key_log_fd);
}

void sealing_on_adopted(struct sluice_endpoint *ep)
{
	for (uint32_t i = 0; i < ep->peers.used_count; i++) {
		struct peer *peer = &ep->peers.slots[i];

		if (peer->in_use)
			path_skip_burst(&peer->conn.path);
	}
}

/* ---- Sessions ---- */

static struct sealing_slot *slot_of(const struct sluice_endpoint *ep, const struct peer *peer)
{
	return &ep->sealing->slots[peers_index(&ep->peers, peer)];
}

struct session *sealing_session(const struct sluice_endpoint *ep, const struct peer *peer)
{
	return &slot_of(ep, peer)->session;
}

const struct key *sealing_key_to_dial(const struct sluice_endpoint *ep, const char *name)
{
	const struct keyring *ring = ep->sealing->ring;

	return name != NULL ? keyring_by_name(ring, name) : &ring->keys[0];
}

const struct key *sealing_key_to_check(struct sluice_endpoint *ep, uint64_t id,
				       const struct net_addr *from, bool *busy)
{
	struct sealing *sealing = ep->sealing;

	*busy = !ration_take(&sealing->checks, CHECK_PERIOD_NS, from,
			     ep->engine.scheduler.now_ns) ||
		sealing->checks_left == 0;
	if (*busy)
		return NULL;
	sealing->checks_left--;
	ep->maintain_ns = 0;
	return keyring_by_id(sealing->ring, id);
}

void sealing_adopt_caller(struct sluice_endpoint *ep, struct peer *peer)
{
	*sealing_session(ep, peer) = ep->sealing->caller;
}

void sealing_forget_caller(struct sluice_endpoint *ep)
{
	if (ep->sealing->caller.host == NULL)
		return;
	session_wipe(&ep->sealing->caller);
	key_wipe_stack();
}

/* If our first key of the peer's name is not the latest that we have proved, prove it. */
static void peer_prove_preferred(const struct sealing *sealing, struct conn *conn)
{
	if (conn->path.cid_in != 0 && session_prefer(conn->session, sealing->ring))
		task_send_control(&conn->task, RECORD_PROOF);
}

void sealing_on_established(struct sluice_endpoint *ep, struct peer *peer)
{
	memcpy(counters_identity(ep->counters, peers_index(&ep->peers, peer)),
	       sealing_session(ep, peer)->key.name, SLUICE_IDENTITY_MAX);
	if (peer->conn.session == NULL)
		return;
	peer_prove_preferred(ep->sealing, &peer->conn);
	sealing_serve(ep, peer);
}

void sealing_release(struct sluice_endpoint *ep, struct peer *peer)
{
	struct aes *aes = ep->sealing->host.aes;

	list_leave(&slot_of(ep, peer)->waiting);
	session_wipe(sealing_session(ep, peer));
	if (aes->ops->forget != NULL)
		aes->ops->forget(aes);
	memset(counters_identity(ep->counters, peers_index(&ep->peers, peer)), 0,
	       SLUICE_IDENTITY_MAX);
}

/* ---- The slow steps of handshakes ---- */

static void peer_start_cipher(struct sluice_endpoint *ep, struct peer *peer)
{
	session_start_cipher(peer->conn.session);
	if (ep->sealing->key_log_fd >= 0 && peer->conn.path.cipher != NULL)
		key_log_write(ep->sealing->key_log_fd, &peer->conn.path);
}

static void peer_work(struct sluice_endpoint *ep, struct peer *peer)
{
	struct conn *conn = &peer->conn;
	struct session *session = conn->session;
	uint8_t random[NOISE_BYTES];
	struct handshake welcome;

	randombytes_buf(random, sizeof(random));

	const bool good = session_work(session, random, &welcome);

	sodium_memzero(random, sizeof(random));
	if (!good && session->initiator) {
		ep->counters->stats.drop_forged++;
	} else if (!good) {
		conn_on_violation(conn);
	} else if (session->state == SESSION_OPEN) {
		endpoint_on_welcome(ep, peer, &welcome);
		peer_start_cipher(ep, peer);
	} else {
		if (!session->initiator)
			peer_start_cipher(ep, peer);
		task_send_soon(&conn->task);
	}
}

static void sealing_work(struct sluice_endpoint *ep)
{
	struct sealing *sealing = ep->sealing;

	while (sealing->works_left > 0 && !list_empty(&sealing->waiting)) {
		struct sealing_slot *slot =
			list_first(&sealing->waiting, struct sealing_slot, waiting);
		struct peer *peer = &ep->peers.slots[slot - sealing->slots];

		list_leave(&slot->waiting);
		if (peer->conn.state == CONN_ENDED || !session_needs_work(&slot->session))
			continue;
		sealing->works_left--;
		peer_work(ep, peer);
		key_wipe_stack();
	}
}

void sealing_serve(struct sluice_endpoint *ep, struct peer *peer)
{
	if (!session_needs_work(peer->conn.session))
		return;
	list_join(&ep->sealing->waiting, &slot_of(ep, peer)->waiting);
	ep->maintain_ns = 0;
	sealing_work(ep);
}

uint64_t sealing_maintain(struct sluice_endpoint *ep)
{
	struct sealing *sealing = ep->sealing;
	const uint64_t now_ns = ep->engine.scheduler.now_ns;

	if (sealing->waiting_ns != 0)
		sealing->works_left +=
			(uint32_t)min_u64((now_ns - sealing->waiting_ns) / MS_NS, MAX_LATE_WORKS);
	sealing_work(ep);
	budget_refill(sealing);
	sealing->waiting_ns = list_empty(&sealing->waiting) ? 0 : now_ns;
	return sealing->waiting_ns != 0 ? now_ns : NEVER;
}

/* ---- The calls ---- */

static_assert(SLUICE_IDENTITY_MAX == KEY_NAME_BYTES, "names pass through");

int sluice_peer_identity(const struct sluice_endpoint *ep, sluice_peer_t peer, char *name,
			 size_t len)
{
	GUARD(ep);
	struct peer *found;
	const int err = name == NULL ? -EINVAL : endpoint_peer(ep, peer, &found);

	if (err != 0)
		return err;
	if (ep->sealing == NULL)
		return -ENOKEY;
	if (found->conn.path.cid_in == 0)
		return -ENOTCONN;

	const char *own = sealing_session(ep, found)->key.name;

	if (strlen(own) >= len)
		return -ENOSPC;
	memcpy(name, own, strlen(own) + 1);
	return 0;
}

/* Swap *@ring for the endpoint's, and hold every peer to it. */
static int keys_replace(struct sluice_endpoint *ep, struct keyring **ring)
{
	GUARD(ep);
	struct keyring *old = ep->sealing->ring;

	ep->sealing->ring = *ring;
	*ring = old;
	endpoint_tick(ep);
	for (uint32_t i = 0; i < ep->peers.used_count; i++) {
		struct conn *conn = &ep->peers.slots[i].conn;

		if (!ep->peers.slots[i].in_use || conn->state == CONN_ENDED ||
		    conn->session == NULL)
			continue;
		if (session_keep_key(conn->session, ep->sealing->ring))
			peer_prove_preferred(ep->sealing, conn);
		else
			conn_on_key_removed(conn);
	}
	endpoint_flush(ep);
	return 0;
}

int sluice_reload_keys(struct sluice_endpoint *ep, struct sluice_error *error)
{
	struct driver_error why = { "" };
	struct keyring *ring = NULL;
	int err;

	/* The file is read outside the guard, so that a slow disk keeps no progress thread out. */
	if (ep == NULL)
		err = driver_fail(&why, -EINVAL, "sluice_reload_keys() needs an endpoint.");
	else if (ep->sealing == NULL)
		err = driver_fail(&why, -ENOKEY,
				  "The endpoint was opened without a key file. To turn encryption "
				  "on, open another.");
	else if ((err = key_file_read(ep->sealing->path, &ring, &why)) == 0 &&
		 (err = keys_replace(ep, &ring)) != 0)
		(void)driver_fail(&why, err, "The endpoint belongs to this process's parent.");
	key_file_drop(ring);
	key_wipe_stack();
	if (error != NULL)
		memcpy(error->text, why.text, sizeof(error->text));
	return err;
}

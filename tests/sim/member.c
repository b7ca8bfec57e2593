/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/sim/member.h"

#include "core/endpoint.h"
#include "tests/sim/world.h"

void member_init(struct member *member, struct sim *s, unsigned int host)
{
	*member = (struct member){ .aes = keys_unchecked_cipher(s),
				   .key = host_at(s, host)->ep->sealing->ring->keys[0] };
}

static bool member_work(struct member *member, struct handshake *welcome)
{
	uint8_t random[NOISE_BYTES] = { 0 };

	store64(random + 8, ++member->key_pairs);
	return session_work(&member->session, random, welcome);
}

size_t member_call(struct member *member, struct sim *s, unsigned int from, unsigned int to,
		   struct handshake hello, uint8_t *data)
{
	hello.features |= FEATURE_KEYS;
	session_dial(&member->session, member->aes, &member->key);
	session_on_cookie(&member->session,
			  (struct call){ .to = sim_site(s, to), .from = sim_site(s, from) });
	member->session.own_site = member->site;
	member_work(member, NULL);
	return session_write(&member->session, &hello, data);
}

size_t member_answer(struct member *member, struct handshake welcome, uint8_t *data, size_t len)
{
	struct handshake hello;

	welcome.features |= FEATURE_KEYS;
	if (!session_answer(&member->session, member->aes, &member->key, data, len, &hello) ||
	    !member_work(member, NULL))
		return 0;
	member->session.own_site = member->site;
	return session_write(&member->session, &welcome, data);
}

bool member_hear(struct member *member, const uint8_t *data, size_t len, struct handshake *welcome)
{
	if (!session_on_welcome(&member->session, data, len) || !member_work(member, welcome))
		return false;
	cipher_init(&member->session.cipher, 0, 0);
	session_start_cipher(&member->session);
	return true;
}

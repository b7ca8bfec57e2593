/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/bench/tls.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>

#include <openssl/err.h>

static void require(bool held)
{
	if (!held)
		errx(1, "TLS: %s", ERR_error_string(ERR_get_error(), NULL));
}

/* The handshake is not measured, so the client checks nothing of it. */
static void certificate_make(SSL_CTX *context)
{
	EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
	X509 *certificate = X509_new();

	require(key && certificate && X509_gmtime_adj(X509_getm_notBefore(certificate), 0) &&
		X509_gmtime_adj(X509_getm_notAfter(certificate), 60) &&
		X509_set_pubkey(certificate, key) && X509_sign(certificate, key, NULL) &&
		SSL_CTX_use_certificate(context, certificate) &&
		SSL_CTX_use_PrivateKey(context, key));
	X509_free(certificate);
	EVP_PKEY_free(key);
}

SSL *tls_start(int fd, bool listens)
{
	SSL_CTX *context = SSL_CTX_new(TLS_method());

	require(context && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
		SSL_CTX_set_ciphersuites(context, "TLS_AES_256_GCM_SHA384"));
	/* Or each record would take two system calls, one for its header. */
	SSL_CTX_set_read_ahead(context, 1);
	if (listens)
		certificate_make(context);

	SSL *tls = SSL_new(context);

	SSL_CTX_free(context);
	require(tls && SSL_set_fd(tls, fd) && (listens ? SSL_accept(tls) : SSL_connect(tls)) == 1 &&
		fcntl(fd, F_SETFL, O_NONBLOCK) == 0);
	return tls;
}

ssize_t tls_result(SSL *tls, int result)
{
	if (result > 0)
		return result;

	const int why = SSL_get_error(tls, result);

	errno = why == SSL_ERROR_WANT_READ || why == SSL_ERROR_WANT_WRITE ? EAGAIN : EPIPE;
	return -1;
}

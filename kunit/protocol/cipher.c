// SPDX-License-Identifier: GPL-2.0
/*
 * The RDMA transforms' cryptography. Its input is the bare data, so the standard vectors
 * apply: example 4 of RFC 4493, and test cases 3 and 15 of McGrew and Viega's GCM paper.
 * None is published for GMAC or CCM with these sizes; OpenSSL gave those, from the same input.
 */

#include <linux/vmalloc.h>
#if __has_include("linux/hex.h")
#include <linux/hex.h>
#endif

#include "rules.h"

/* Only cifs and ksmbd have it. */
#include "../../smbdirect/consumers/transform/cipher.c"

#define SIZE		64
#define GCM_KEY		"feffe9928665731c6d6a8f9467308308"
#define GCM_NONCE	"cafebabefacedbaddecaf888"
#define GCM_TEXT	"d9313225f88406e5a55909c5aff5269a86a7a9531534f7da2e4c303d8a318a72" \
			"1c3c0c95956809532fcf0e2449a6b525b16aedf5aa0de657ba637b391aafd255"
#define CMAC_TEXT	"6bc1bee22e409f96e93d7e117393172aae2d8a571e03ac9c9eb76fac45af8e51" \
			"30c81c46a35ce411e5fbc1191a0a52eff69f2445df4f9b17ad2b417be66c3710"

static const struct vector {
	const char *name;
	enum smbdirect_algorithm algorithm;
	const char *key, *plain, *placed, *tag;
} vectors[] = {
	{ "CMAC", SMBDIRECT_AES_CMAC, "2b7e151628aed2a6abf7158809cf4f3c", CMAC_TEXT, CMAC_TEXT,
	  "51f0bebf7e3b9d92fc49741779363cfe" },
	{ "GMAC", SMBDIRECT_AES_GMAC, GCM_KEY, GCM_TEXT, GCM_TEXT,
	  "ac19cf682a8b6671d20a674b01aef144" },
	{ "128-GCM", SMBDIRECT_AES128_GCM, GCM_KEY, GCM_TEXT,
	  "42831ec2217774244b7221b784d0d49ce3aa212f2c02a4e035c17e2329aca12e21d514b25466931c7d8f6a5aac84aa051ba30b396a0aac973d58e091473f5985",
	  "4d5c2af327cd64a62cf35abd2ba6fab4" },
	{ "256-GCM", SMBDIRECT_AES256_GCM, GCM_KEY GCM_KEY, GCM_TEXT,
	  "522dc1f099567d07f47f37a32a84427d643a8cdcbfe5c0c97598a2bd2555d1aa8cb08e48590dbb3da7b08b1056828838c5f61e6393ba7a0abcc9f662898015ad",
	  "b094dac5d93471bdec1a502270e3cc6c" },
	{ "128-CCM", SMBDIRECT_AES128_CCM, GCM_KEY, GCM_TEXT,
	  "f3e0224c5eeabc4289605a86b326fd895c6653f85113abfef4a2147cef2421a882ae3673791366d2d2f510f5191b996a20206a7d6d288c29ce4ed41efb8ed461",
	  "54df84bda783fda7ad33ea0d69eb7aac" },
	{ "256-CCM", SMBDIRECT_AES256_CCM, GCM_KEY GCM_KEY, GCM_TEXT,
	  "22c889c05709e49738aa7f8f9509a9a38d688b0ba7f4a0f67cfbecf9f06c09031c56f86d6533bc803719396208f019b1a391e9c1e66eda163d4af1d5547b820c",
	  "ccaa78227807c67b0f37e5fabedf990b" },
};

KUNIT_ARRAY_PARAM_DESC(vector, vectors, name);

struct sample {
	struct smbdirect_cipher cipher;
	struct smbdirect_transform transform;
	u8 plain[SIZE], placed[SIZE];
};

static void from_hex(struct kunit *test, u8 *out, const char *text)
{
	KUNIT_ASSERT_EQ(test, hex2bin(out, text, strlen(text) / 2), 0);
}

static struct sample *sample_of(struct kunit *test, const struct vector *vector)
{
	struct sample *sample = kunit_kzalloc(test, sizeof(*sample), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, sample);
	sample->cipher.algorithm = vector->algorithm;
	from_hex(test, sample->cipher.key, vector->key);
	smbdirect_cipher_start(&sample->cipher, &sample->transform);
	from_hex(test, sample->transform.nonce, GCM_NONCE);
	from_hex(test, sample->transform.tag, vector->tag);
	from_hex(test, sample->plain, vector->plain);
	from_hex(test, sample->placed, vector->placed);
	return sample;
}

/* In two pieces, of which the first has @cut bytes. */
static int crypt(struct sample *sample, bool sending, u8 *data, size_t size, size_t cut)
{
	struct kvec pieces[] = { { data, cut }, { data + cut, size - cut } };
	struct iov_iter iter;

	iov_iter_kvec(&iter, ITER_SOURCE, pieces, ARRAY_SIZE(pieces), size);
	return sending ? smbdirect_cipher_protect(&sample->cipher, &sample->transform, &iter) :
			 smbdirect_cipher_verify(&sample->cipher, &sample->transform, &iter);
}

static void vector_verifies_however_it_is_cut(struct kunit *test)
{
	for (size_t cut = 0; cut <= SIZE; cut++) {
		struct sample *sample = sample_of(test, test->param_value);

		KUNIT_EXPECT_EQ(test, crypt(sample, false, sample->placed, SIZE, cut), 0);
		KUNIT_EXPECT_MEMEQ(test, sample->placed, sample->plain, SIZE);
	}
}

static void any_changed_byte_is_refused(struct kunit *test)
{
	size_t nonce_size = sample_of(test, test->param_value)->transform.nonce_size;

	for (size_t at = 0; at < SIZE + SMBDIRECT_TAG_SIZE + nonce_size; at++) {
		struct sample *sample = sample_of(test, test->param_value);
		u8 bit = BIT(at % 8);

		if (at < SIZE)
			sample->placed[at] ^= bit;
		else if (at < SIZE + SMBDIRECT_TAG_SIZE)
			sample->transform.tag[at - SIZE] ^= bit;
		else
			sample->transform.nonce[at - SIZE - SMBDIRECT_TAG_SIZE] ^= bit;
		KUNIT_EXPECT_EQ(test, crypt(sample, false, sample->placed, SIZE, 1), -EBADMSG);
	}
}

/* More pages than one piece of a scatter list holds, and none of them whole at the ends. */
static void long_data_comes_back(struct kunit *test)
{
	struct sample *sample = sample_of(test, test->param_value);
	bool encrypts = sample->transform.type == SMBDIRECT_TRANSFORM_ENCRYPTION;
	size_t size = (SG_MAX_SINGLE_ALLOC + 2) * PAGE_SIZE;
	u8 *memory = vzalloc(size + 5), nonce[SMBDIRECT_NONCE_SIZE];

	KUNIT_ASSERT_NOT_NULL(test, memory);
	memcpy(nonce, sample->transform.nonce, sizeof(nonce));
	KUNIT_EXPECT_EQ(test, crypt(sample, true, memory + 5, size, 7), 0);
	KUNIT_EXPECT_EQ(test, !!memcmp(nonce, sample->transform.nonce, sizeof(nonce)), encrypts);
	KUNIT_EXPECT_EQ(test, !!memchr_inv(memory + size - SIZE, 0, SIZE), encrypts);
	KUNIT_EXPECT_EQ(test, crypt(sample, false, memory + 5, size, 2 * PAGE_SIZE), 0);
	KUNIT_EXPECT_NULL(test, memchr_inv(memory, 0, size + 5));

	memory[size + 4] = 1;
	KUNIT_EXPECT_EQ(test, crypt(sample, false, memory + 5, size, 0), -EBADMSG);
	vfree(memory);
}

static void cmac_signs_no_message(struct kunit *test)
{
	struct sample *sample = sample_of(test, &vectors[0]);
	u8 *data = sample->plain;

	sample->cipher.session_id = 7;
	memset(data, 0, SIZE);
	data[12] = 8;
	data[40] = 6;
	KUNIT_EXPECT_EQ(test, crypt(sample, true, data, SIZE, 3), 0);
	data[40] = 7;
	KUNIT_EXPECT_EQ(test, crypt(sample, true, data, SIZE, 3), -EPERM);
	data[12] = 9;
	KUNIT_EXPECT_EQ(test, crypt(sample, true, data, SIZE, 3), 0);
	data[4] = 64;
	KUNIT_EXPECT_EQ(test, crypt(sample, true, data, SIZE, 3), -EPERM);
	data[63] = 1;
	KUNIT_EXPECT_EQ(test, crypt(sample, true, data, SIZE, 3), 0);
}

static struct kunit_case cipher_cases[] = {
	KUNIT_CASE_PARAM(vector_verifies_however_it_is_cut, vector_gen_params),
	KUNIT_CASE_PARAM(any_changed_byte_is_refused, vector_gen_params),
	KUNIT_CASE_PARAM(long_data_comes_back, vector_gen_params),
	KUNIT_CASE(cmac_signs_no_message),
	{}
};

static struct kunit_suite cipher_suite = {
	.name = "smbdirect_cipher",
	.test_cases = cipher_cases,
};

kunit_test_suite(cipher_suite);

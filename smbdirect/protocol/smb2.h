/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_PROTOCOL_SMB2_H
#define _SMBDIRECT_PROTOCOL_SMB2_H

#include <smbdirect/smbdirect.h>

/* Where a rewritten WRITE has its data, and how long a rewritten READ response is. */
#define SMBDIRECT_SMB2_WRITE_DATA	112
#define SMBDIRECT_SMB2_READ_RESPONSE	80

enum smbdirect_smb2_kind {
	SMBDIRECT_SMB2_PLAIN,	/* passes untouched */
	SMBDIRECT_SMB2_READ,	/* a request with descriptors, or a response with data */
	SMBDIRECT_SMB2_WRITE,	/* a request with descriptors */
	SMBDIRECT_SMB2_INVALID,	/* a request whose channel or descriptors cannot be used */
	SMBDIRECT_SMB2_INTERIM,	/* a response that another will follow */
	SMBDIRECT_SMB2_LOGIN,	/* a response that accepts one */
	SMBDIRECT_SMB2_OPAQUE,	/* not SMB2: sealed, compressed or older */
};

/* One request or response of a message. Zeroed, it stands before the first. */
struct smbdirect_smb2_part {
	u32 at;			/* in the message */
	u32 size;		/* with its padding */
	bool last;
	enum smbdirect_smb2_kind kind;
	u64 id;
	bool is_signed;
	bool invalidate;
	u16 dialect;		/* of a NEGOTIATE response */
	u32 length;		/* of the file data */
	u32 data_at;		/* in the message: a response's data, or a request's descriptors */
	u32 count;		/* of descriptors */
};

/* Each steps to the next part, and returns NULL or what is wrong with it. */
const char *smbdirect_smb2_next_request(struct smbdirect_smb2_part *part, const u8 *message,
					u32 size, u32 max_transfer);
const char *smbdirect_smb2_next_response(struct smbdirect_smb2_part *part, const u8 *message,
					 u32 size);

void smbdirect_smb2_spoil_if_invalid(struct smbdirect_smb2_part *part, u8 *message, u16 dialect);
u32 smbdirect_smb2_request_size(const struct smbdirect_smb2_part *part);
void smbdirect_smb2_rewrite_request(const struct smbdirect_smb2_part *part, const u8 *message,
				    u8 *out);
void smbdirect_smb2_rewrite_response(const struct smbdirect_smb2_part *part, const u8 *message,
				     u8 *out);

bool smbdirect_smb2_is_break(const u8 *message, u32 size);

#endif /* _SMBDIRECT_PROTOCOL_SMB2_H */

// SPDX-License-Identifier: GPL-2.0
/* The protocol's registration, and a socket's beginning and end. It has no alias to autoload by. */

#include <linux/compat.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/sockios.h>
#include <asm/ioctls.h>
#include <net/protocol.h>

#include "sock.h"

static int group = -1;
module_param(group, int, 0644);
MODULE_PARM_DESC(group, "The id of a group that may open sockets (default: -1, for none)");

/* Our registration would hide a kernel's own protocol of the same number. */
#ifdef SMBDIRECT_HAVE_PROTOCOL_257
static const int protocol = 259;
#else
static const int protocol = IPPROTO_SMBDIRECT;
#endif

static int refuse_to_set(const char *text, const struct kernel_param *param)
{
	return -EPERM;
}

static const struct kernel_param_ops read_only = { .set = refuse_to_set, .get = param_get_int };
module_param_cb(protocol, &read_only, (void *)&protocol, 0444);
MODULE_PARM_DESC(protocol, "The protocol number for socket(); cannot be set");

static bool may_open(void)
{
	int allowed = READ_ONCE(group);

	return (allowed >= 0 && in_egroup_p(make_kgid(&init_user_ns, allowed))) ||
	       capable(CAP_NET_ADMIN);
}

static int sds_init(struct sock *sk)
{
	static struct lock_class_key wait_key;

	/* A TCP listener wakes our queue while it holds the lock of its own. */
	lockdep_set_class(&sk_sleep(sk)->lock, &wait_key);
	sds_pump_init(sds_sk(sk));
	if (!sk->sk_kern_sock && !may_open())
		return -EPERM;
	sds_status_add(sds_sk(sk));
	return 0;
}

static void sds_unhash(struct sock *sk)
{
}

/* Does not wait for what was sent to leave: the pump takes the socket over. */
static int sds_release(struct socket *sock)
{
	struct sock *sk = sock->sk;
	struct sds_sock *sds = sds_sk(sk);

	if (!sk)
		return 0;
	sds_status_remove(sds);
	sds_listener_release(sds);
	sds_transfers_release(sds);
	sds_memory_release(sds);

	sock_hold(sk);
	lock_sock(sk);
	sock_orphan(sk);
	sock->sk = NULL;
	WRITE_ONCE(sk->sk_shutdown, SHUTDOWN_MASK);
	sds->orphan = true;
	if (sk->sk_state == TCP_ESTABLISHED && sock_flag(sk, SOCK_LINGER) &&
	    !READ_ONCE(sk->sk_lingertime))
		sds_reset(sds);
	if (sds->conn)
		sds_wake_pump(sds);
	else
		__sock_put(sk);
	release_sock(sk);
	sock_put(sk);
	return 0;
}

/* The protocol has no half-close. What was sent leaves, and then both directions end. */
static int sds_shutdown(struct socket *sock, int how)
{
	struct sock *sk = sock->sk;
	struct sds_sock *sds = sds_sk(sk);

	if (how < SHUT_RD || how > SHUT_RDWR)
		return -EINVAL;

	guard(sds_lock)(sk);
	switch (sk->sk_state) {
	case TCP_LISTEN:
		sds_listener_stop(sds);
		break;
	case TCP_SYN_SENT:
		smbdirect_conn_shutdown(sds->conn);
		break;
	case TCP_ESTABLISHED:
		/* SHUT_RD, _WR and _RDWR are one less than their bits. The first tells the peer nothing. */
		WRITE_ONCE(sk->sk_shutdown, sk->sk_shutdown | (how + 1));
		/* What the reader has been told of must outlive the connection. */
		if (sds->direct)
			sds_pump_receive(sds);
		sds_wake_pump(sds);
		break;
	default:
		return -ENOTCONN;
	}
	sk->sk_state_change(sk);
	return 0;
}

static __poll_t sds_poll(struct file *file, struct socket *sock, poll_table *wait)
{
	struct sds_sock *sds = sds_sk(sock->sk);
	int state;

	sock_poll_wait(file, sock, wait);
	state = inet_sk_state_load(sock->sk);
	if (state == TCP_LISTEN)
		return sds_listener_poll(sds);
	return sds_stream_poll(sds, state) | sds_transfers_poll(sds);
}

/* Without the lock: a connection that has come up stays until the last close. */
static int rdma_ioctl(struct sds_sock *sds, unsigned int command, void __user *argument)
{
	if (_IOC_TYPE(command) != _IOC_TYPE(SMBDIRECT_IOC_REGISTER))
		return -ENOIOCTLCMD;
	scoped_guard(sds_lock, sk_of(sds))
		if (sk_of(sds)->sk_state != TCP_ESTABLISHED)
			return -ENOTCONN;

	switch (command) {
	case SMBDIRECT_IOC_REGISTER:
		return sds_register(sds, argument);
	case SMBDIRECT_IOC_DEREGISTER:
		return sds_deregister(sds, argument);
	case SMBDIRECT_IOC_READ:
	case SMBDIRECT_IOC_WRITE:
		return sds_transfer(sds, argument, command == SMBDIRECT_IOC_READ);
	case SMBDIRECT_IOC_START_READ:
	case SMBDIRECT_IOC_START_WRITE:
		return sds_start_transfer(sds, argument, command == SMBDIRECT_IOC_START_READ);
	case SMBDIRECT_IOC_COLLECT:
		return sds_collect(sds, argument);
	default:
		return -ENOTTY;
	}
}

static int sds_ioctl(struct socket *sock, unsigned int command, unsigned long argument)
{
	struct sds_sock *sds = sds_sk(sock->sk);

	switch (command) {
	case SIOCINQ:
		return put_user(READ_ONCE(sds->unread), (int __user *)argument);
	case SIOCOUTQ:
		return put_user(sds_unacknowledged(sds), (int __user *)argument);
	case SIOCOUTQNSD:
		return put_user(READ_ONCE(sds->unsent), (int __user *)argument);
	default:
		return rdma_ioctl(sds, command, (void __user *)argument);
	}
}

#ifdef CONFIG_COMPAT
static int sds_compat_ioctl(struct socket *sock, unsigned int command, unsigned long argument)
{
	return sds_ioctl(sock, command, (unsigned long)compat_ptr(argument));
}

#define COMPAT_OPS	.compat_ioctl = sds_compat_ioctl,
#else
#define COMPAT_OPS
#endif

static struct proto protos[] = {
	{ .name = "SMBDIRECT" },
	{ .name = "SMBDIRECTv6", COMPAT_PINFO_OFFSET(struct sds_sock, inet6) },
};

static int accept_op(struct socket *sock, struct socket *child, COMPAT_ACCEPT_PARAMETERS)
{
	return sds_accept(sock, child, COMPAT_ACCEPT_ARG);
}

#define SDS_OPS(of) {				\
	.family = (of),				\
	.owner = THIS_MODULE,			\
	.release = sds_release,			\
	.bind = sds_bind,			\
	.connect = sds_connect,			\
	.socketpair = sock_no_socketpair,	\
	.accept = accept_op,			\
	.getname = sds_getname,			\
	.poll = sds_poll,			\
	.ioctl = sds_ioctl,			\
	COMPAT_OPS				\
	.listen = sds_listen,			\
	.shutdown = sds_shutdown,		\
	.setsockopt = sds_setsockopt,		\
	.getsockopt = sds_getsockopt,		\
	.sendmsg = sds_sendmsg,			\
	.recvmsg = sds_recvmsg,			\
	.set_rcvlowat = sds_set_rcvlowat,	\
	.mmap = sock_no_mmap,			\
}

static const struct proto_ops ops[] = { SDS_OPS(PF_INET), SDS_OPS(PF_INET6) };
static struct inet_protosw switches[ARRAY_SIZE(protos)];

static int __init prepare_family(int index)
{
	struct proto *proto = &protos[index];

	proto->owner = THIS_MODULE;
	proto->init = sds_init;
	proto->unhash = sds_unhash;
	proto->obj_size = sizeof(struct sds_sock);
	switches[index] = (struct inet_protosw) {
		.type = SOCK_STREAM, .protocol = protocol, .prot = proto, .ops = &ops[index],
	};
	return proto_register(proto, true);
}

static int __init sds_module_init(void)
{
	int ret;

	/* A close can keep a work item for two seconds, and there may be thousands at once. */
	sds_wq = alloc_workqueue(KBUILD_MODNAME, WQ_UNBOUND, WQ_MAX_ACTIVE);
	if (!sds_wq)
		return -ENOMEM;
	ret = sds_status_init();
	if (ret)
		goto err_wq;
	ret = prepare_family(0);
	if (ret)
		goto err_status;
	ret = prepare_family(1);
	if (ret)
		goto err_inet;
	if (IS_REACHABLE(CONFIG_IPV6))
		ret = inet6_register_protosw(&switches[1]);
	if (ret)
		goto err_inet6;
	inet_register_protosw(&switches[0]);
	return 0;

err_inet6:
	proto_unregister(&protos[1]);
err_inet:
	proto_unregister(&protos[0]);
err_status:
	sds_status_exit();
err_wq:
	destroy_workqueue(sds_wq);
	return ret;
}

static void __exit sds_module_exit(void)
{
	inet_unregister_protosw(&switches[0]);
	if (IS_REACHABLE(CONFIG_IPV6))
		inet6_unregister_protosw(&switches[1]);
	sds_status_exit();
	/* The last socket may have been freed by a work item that has yet to return. */
	destroy_workqueue(sds_wq);
	proto_unregister(&protos[1]);
	proto_unregister(&protos[0]);
}

module_init(sds_module_init);
module_exit(sds_module_exit);

MODULE_DESCRIPTION("SMB Direct sockets for user space");
MODULE_LICENSE("GPL");

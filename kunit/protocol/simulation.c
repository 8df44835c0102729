// SPDX-License-Identifier: GPL-2.0
/*
 * Two ends that follow the credit and keepalive rules, with a seeded scheduler
 * that picks who delivers, reads or sends next. Each end keeps its own account
 * of buffers, against which the rules' counters are checked.
 */

#include "rules.h"

#define WIRE_SLOTS	512	/* more than any window here, with its spares */
#define INTERVAL	120
#define TIMEOUT		5

struct end {
	struct smbdirect_credits credits;
	struct smbdirect_keepalive keepalive;
	struct smbdirect_header wire[WIRE_SLOTS];	/* on their way to the peer */
	u32 head, tail;
	u32 posted, unread, idle;	/* where each receive buffer is */
	u32 backlog;			/* fragments that wait to be sent */
	u32 train;			/* of those, in the message begun */
	u32 fragments_read, empties_sent, probes_sent;
	unsigned long next_tick;
	u16 requested;
	bool paused;
};

struct sim {
	struct kunit *test;
	struct rnd_state rng;
	struct end ends[2];
	unsigned long now;
	u32 seed;
};

struct window_case {
	const char *desc;
	u16 limit[2];		/* most that each end grants */
	u16 requested[2];	/* what each end asks for */
};

static const struct window_case window_cases[] = {
	{ "one credit each way", { 3, 3 }, { 1, 1 } },
	{ "one credit asked of a generous end", { 255, 255 }, { 1, 1 } },
	{ "two credits each way", { 3, 3 }, { 2, 2 } },
	{ "three credits each way", { 3, 3 }, { 3, 3 } },
	{ "four against five", { 4, 5 }, { 255, 255 } },
	{ "ten each way, as in the specification", { 10, 10 }, { 10, 10 } },
	{ "a stingy listener", { 255, 3 }, { 255, 255 } },
	{ "a stingy connector", { 3, 255 }, { 255, 255 } },
	{ "windows in which reposts are batched", { 16, 33 }, { 65535, 65535 } },
	{ "the defaults", { 255, 255 }, { 255, 255 } },
};

KUNIT_ARRAY_PARAM_DESC(window, window_cases, desc);

static const struct window_case roomy_window_cases[] = {
	{ "five credits", { 5, 5 }, { 5, 5 } },
	{ "ten credits", { 255, 255 }, { 10, 10 } },
	{ "255 credits", { 255, 255 }, { 255, 255 } },
};

KUNIT_ARRAY_PARAM_DESC(roomy_window, roomy_window_cases, desc);

#define SIM_ASSERT(sim, condition) \
	KUNIT_ASSERT_TRUE_MSG((sim)->test, condition, "seed %u", (sim)->seed)

static struct end *peer_of(struct sim *sim, struct end *end)
{
	return &sim->ends[end == sim->ends];
}

static void repost(struct end *end)
{
	if (!smbdirect_credits_repost_due(&end->credits, end->idle))
		return;
	end->posted += end->idle;
	end->credits.posted += end->idle;
	end->idle = 0;
}

static bool deliver(struct sim *sim, struct end *end)
{
	struct end *peer = peer_of(sim, end);
	struct smbdirect_header *hdr = &peer->wire[peer->tail % WIRE_SLOTS];

	if (peer->tail == peer->head)
		return false;
	peer->tail++;

	SIM_ASSERT(sim, end->posted);
	end->posted--;
	SIM_ASSERT(sim, !smbdirect_credits_receive(&end->credits, hdr));
	smbdirect_keepalive_receive(&end->keepalive, hdr->flags, sim->now);
	if (hdr->data_length)
		end->unread++;
	else
		end->idle++;
	repost(end);
	return true;
}

static bool read_fragment(struct sim *sim, struct end *end)
{
	if (end->paused || !end->unread)
		return false;
	end->unread--;
	end->fragments_read++;
	end->idle++;
	repost(end);
	return true;
}

static void transmit(struct sim *sim, struct end *end, bool empty)
{
	struct smbdirect_header *hdr = &end->wire[end->head++ % WIRE_SLOTS];
	struct end *peer = peer_of(sim, end);

	SIM_ASSERT(sim, end->credits.send);
	*hdr = (struct smbdirect_header) {
		.credits_requested = end->requested,
		.credits_granted = smbdirect_credits_spend(&end->credits, !empty,
							   empty ? 0 : end->backlog % 4),
		.flags = smbdirect_keepalive_send(&end->keepalive),
		.data_length = !empty,
	};
	end->probes_sent += hdr->flags;
	SIM_ASSERT(sim, end->credits.send || hdr->credits_granted);
	SIM_ASSERT(sim, end->credits.peer <= end->posted);
	SIM_ASSERT(sim, end->head - end->tail + end->credits.send <= peer->posted);
}

static bool send_fragment(struct sim *sim, struct end *end)
{
	if (!end->backlog || !smbdirect_credits_usable(&end->credits))
		return false;
	if (!end->train)
		end->train = 1 + random_below(&sim->rng, min(end->backlog, 40U));
	end->train--;
	end->backlog--;
	transmit(sim, end, false);
	return true;
}

static bool send_empty(struct sim *sim, struct end *end)
{
	if (end->train || !smbdirect_credits_usable(&end->credits))
		return false;
	if (!smbdirect_credits_grant_due(&end->credits) && !end->keepalive.message_due)
		return false;
	end->empties_sent++;
	transmit(sim, end, true);
	return true;
}

static bool (*const actions[])(struct sim *, struct end *) = {
	deliver, read_fragment, send_fragment, send_empty,
};

#define CHOICES		(2 * ARRAY_SIZE(actions))

/* Does one thing, or returns false if there is nothing to do. */
static bool step(struct sim *sim, u32 first)
{
	u32 i;

	for (i = first; i < first + CHOICES; i++)
		if (actions[i % CHOICES / 2](sim, &sim->ends[i % 2]))
			return true;
	return false;
}

/* Runs until nothing moves. Running on and on means endless empty messages. */
static void settle(struct sim *sim)
{
	u32 budget = 2000 + 40 * (sim->ends[0].backlog + sim->ends[1].backlog);

	while (step(sim, random_below(&sim->rng, CHOICES)))
		SIM_ASSERT(sim, budget--);
}

static struct sim *start(struct kunit *test, u32 seed)
{
	const struct window_case *c = test->param_value;
	struct sim *sim = test->priv;
	u16 granted = 0;
	int i;

	*sim = (struct sim) { .test = test, .seed = seed };
	prandom_seed_state(&sim->rng, seed);

	/* The listener first, since its response carries a grant. */
	for (i = 1; i >= 0; i--) {
		struct end *end = &sim->ends[i];

		smbdirect_credits_init(&end->credits, c->limit[i], c->requested[!i], granted);
		smbdirect_keepalive_init(&end->keepalive, INTERVAL, TIMEOUT, 0);
		end->requested = c->requested[i];
		end->posted = c->limit[i] + SMBDIRECT_SPARE_RECEIVES;
		end->credits.posted = end->posted;
		if (i)
			granted = smbdirect_credits_first_grant(&end->credits, c->requested[0]);
	}
	return sim;
}

/* Lets time pass, in which neither end may give the other up. */
static void idle_for(struct sim *sim, unsigned long time)
{
	struct end *end;

	while (time--) {
		sim->now++;
		for (end = sim->ends; end < sim->ends + 2; end++) {
			bool starving = smbdirect_credits_starving(&end->credits);
			unsigned long delay;

			if (sim->now < end->next_tick)
				continue;
			delay = smbdirect_keepalive_tick(&end->keepalive, starving, sim->now);
			KUNIT_ASSERT_NE_MSG(sim->test, delay, 0, "seed %u: end %td gave up at %lu",
					    sim->seed, end - sim->ends, sim->now);
			end->next_tick = sim->now + delay;
			/* Otherwise the other's timer fires too, and the probes cross. */
			if (random_below(&sim->rng, 2))
				settle(sim);
		}
		settle(sim);
	}
}

static void expect_all_read(struct sim *sim, u32 by_listener, u32 by_connector)
{
	sim->ends[0].paused = false;
	sim->ends[1].paused = false;
	settle(sim);
	SIM_ASSERT(sim, sim->ends[1].fragments_read == by_listener);
	SIM_ASSERT(sim, sim->ends[0].fragments_read == by_connector);
}

/* Readers pause and dawdle, load comes in bursts, and perhaps targets change. */
static void run_disorder(struct kunit *test, bool change_targets)
{
	static const u16 targets[] = { 1, 1, 2, 3, 7, 255, 65535 };
	u32 seed, round, steps;

	for (seed = 1; seed <= 40; seed++) {
		struct sim *sim = start(test, seed);
		u32 offered[2] = {};

		for (round = 0; round < 30; round++) {
			u32 favourite = random_below(&sim->rng, CHOICES);
			u32 side = random_below(&sim->rng, 2);
			u32 burst = random_below(&sim->rng, 1 << random_below(&sim->rng, 9));
			struct end *end = &sim->ends[side];

			end->backlog += burst;
			offered[side] += burst;
			end->paused = !random_below(&sim->rng, 3);
			if (change_targets)
				end->requested = targets[random_below(&sim->rng,
								      ARRAY_SIZE(targets))];

			for (steps = random_below(&sim->rng, 200); steps; steps--)
				step(sim, steps % 3 ? favourite : random_below(&sim->rng, CHOICES));
			if (!random_below(&sim->rng, 4))
				settle(sim);
		}
		expect_all_read(sim, offered[0], offered[1]);
		idle_for(sim, 2 * INTERVAL);
	}
}

static void traffic_always_completes(struct kunit *test)
{
	run_disorder(test, false);
}

static void targets_may_change_in_mid_stream(struct kunit *test)
{
	run_disorder(test, true);
}

static void both_readers_pause_with_full_windows(struct kunit *test)
{
	u32 seed;

	for (seed = 1; seed <= 10; seed++) {
		struct sim *sim = start(test, seed);
		struct end *end;

		for (end = sim->ends; end < sim->ends + 2; end++) {
			end->paused = true;
			end->backlog = 600;
		}
		settle(sim);
		SIM_ASSERT(sim, sim->ends[0].backlog && sim->ends[1].backlog);
		expect_all_read(sim, 600, 600);
	}
}

static void paused_reader_keeps_its_peer(struct kunit *test)
{
	u32 seed;

	for (seed = 1; seed <= 20; seed++) {
		struct sim *sim = start(test, seed);
		u32 reader = seed % 2;

		sim->ends[reader].paused = true;
		sim->ends[!reader].backlog = 600;
		settle(sim);
		idle_for(sim, 3 * INTERVAL);
		expect_all_read(sim, reader ? 600 : 0, reader ? 0 : 600);
		idle_for(sim, 2 * INTERVAL);
	}
}

static void idle_link_carries_only_keepalives(struct kunit *test)
{
	const u32 periods = 20;
	u32 seed, probes, empties;

	for (seed = 1; seed <= 5; seed++) {
		struct sim *sim = start(test, seed);

		settle(sim);
		SIM_ASSERT(sim, sim->ends[1].credits.send);
		SIM_ASSERT(sim, sim->ends[0].empties_sent + sim->ends[1].empties_sent <= 2);

		idle_for(sim, periods * INTERVAL);
		probes = sim->ends[0].probes_sent + sim->ends[1].probes_sent;
		empties = sim->ends[0].empties_sent + sim->ends[1].empties_sent;
		SIM_ASSERT(sim, probes >= periods && probes <= 2 * periods);
		SIM_ASSERT(sim, empties <= 2 + 2 * probes);
	}
}

static void requests_and_replies_need_no_empty_message(struct kunit *test)
{
	struct sim *sim = start(test, 1);
	u32 turn;

	settle(sim);
	for (turn = 0; turn < 1000; turn++) {
		sim->ends[turn % 2].backlog = 1;
		settle(sim);
	}
	expect_all_read(sim, 500, 500);
	KUNIT_EXPECT_EQ(test, sim->ends[0].empties_sent, 1);
	KUNIT_EXPECT_EQ(test, sim->ends[1].empties_sent, 0);
}

static int allocate_sim(struct kunit *test)
{
	test->priv = kunit_kzalloc(test, sizeof(struct sim), GFP_KERNEL);
	return test->priv ? 0 : -ENOMEM;
}

static struct kunit_case simulation_cases[] = {
	KUNIT_CASE_PARAM(traffic_always_completes, window_gen_params),
	KUNIT_CASE_PARAM(targets_may_change_in_mid_stream, window_gen_params),
	KUNIT_CASE_PARAM(both_readers_pause_with_full_windows, window_gen_params),
	KUNIT_CASE_PARAM(paused_reader_keeps_its_peer, window_gen_params),
	KUNIT_CASE_PARAM(idle_link_carries_only_keepalives, window_gen_params),
	KUNIT_CASE_PARAM(requests_and_replies_need_no_empty_message, roomy_window_gen_params),
	{}
};

static struct kunit_suite simulation_suite = {
	.name = "smbdirect_simulation",
	.init = allocate_sim,
	.test_cases = simulation_cases,
};

kunit_test_suite(simulation_suite);

"""Reference computations and an exhaustive search. The rejection probabilities share no code with the product."""

import itertools
import random

import mpmath
import numpy as np
import simpy


def compute_recursive_rejection(loads, limits, buffer=0):
    """The paper's recursion over every state."""
    servers = max(limits)
    weights = [1.0]
    if not servers:
        return [1.0] * len(limits)
    for state in range(servers + buffer):
        offered = sum(load for load, limit in zip(loads, limits, strict=True) if state < limit + buffer)
        weights.append(weights[-1] * offered / min(state + 1, servers))
    return [sum(weights[limit + buffer :]) / sum(weights) for limit in limits]


def compute_precise_rejection(loads, limits):
    """In 40 digits, with the states up to the lowest limit as an incomplete gamma function."""
    with mpmath.workdps(40):
        lowest = min(limits)
        total = mpmath.fsum(loads)
        weights = [mpmath.mpf(1)]
        for state in range(lowest, max(limits)):
            offered = mpmath.fsum(load for load, limit in zip(loads, limits, strict=True) if state < limit)
            weights.append(weights[-1] * offered / (state + 1))
        if total > lowest:
            term = mpmath.mpf(1)
            up_to = mpmath.mpf(1)
            for state in range(lowest, 0, -1):
                up_to += (term := term * state / total)
                if term < 1e-25:
                    break
        else:
            poisson = mpmath.exp(lowest * mpmath.log(total) - total - mpmath.loggamma(lowest + 1))
            beyond = total / (lowest + 1) * mpmath.hyp1f1(1, lowest + 2, total, maxterms=10**6)
            up_to = 1 / poisson - beyond
        return [float(mpmath.fsum(weights[limit - lowest :]) / (up_to + mpmath.fsum(weights[1:]))) for limit in limits]


def is_admitted(counts, i, limits, exclusive):
    """The rule of admission without a buffer, from the requests that each class holds."""
    if not exclusive:
        return sum(counts) < limits[i]
    levels = sorted(set(limits))
    after = [count + (k == i) for k, count in enumerate(counts)]
    shared_usage = 0
    for below, level in zip([levels[0], *levels], levels, strict=False):
        band = sum(count for count, limit in zip(after, limits, strict=True) if limit == level)
        shared_usage += max(0, band - (level - below))
    return shared_usage <= levels[0]


def compute_dense_rejection(rates, times, limits, exclusive=False):
    """The chain over every class's count, by elimination without subtraction (Grassmann, Taksar and Heyman)."""
    classes = range(len(rates))
    states = [(0,) * len(rates)]
    flows = {}
    for counts in states:
        for i, change in itertools.product(classes, (1, -1)):
            rate = rates[i] * is_admitted(counts, i, limits, exclusive) if change > 0 else counts[i] / times[i]
            if rate:
                after = tuple(count + change * (k == i) for k, count in enumerate(counts))
                if after not in states:
                    states.append(after)
                flows[states.index(counts), states.index(after)] = rate
    matrix = np.zeros((len(states), len(states)))
    weights = np.ones(len(states))
    for pair, rate in flows.items():
        matrix[pair] = rate
    for k in range(len(states) - 1, 0, -1):
        matrix[:k, k] /= matrix[k, :k].sum()
        matrix[:k, :k] += np.outer(matrix[:k, k], matrix[k, :k])
    for k in range(1, len(states)):
        weights[k] = weights[:k] @ matrix[:k, k]
    return [
        weights @ [not is_admitted(counts, i, limits, exclusive) for counts in states] / weights.sum() for i in classes
    ]


def simulate_rejection(rates, times, limits, buffer=0, exclusive=False, arrivals=30_000):
    """Each class's share of rejected requests, and the mean wait, from SimPy."""
    environment = simpy.Environment()
    draw = random.Random(1).expovariate
    servers = simpy.Resource(environment, max(limits))
    counts = [0] * len(rates)
    rejected = [[] for _ in rates]
    waits = []

    def serve_request(i):
        arrival_time = environment.now
        with servers.request() as server:
            yield server
            waits.append(environment.now - arrival_time)
            yield environment.timeout(draw(1 / times[i]))
        counts[i] -= 1

    def generate_arrivals(i):
        while True:
            yield environment.timeout(draw(rates[i]))
            rejected[i].append(not is_admitted(counts, i, [limit + buffer for limit in limits], exclusive))
            if not rejected[i][-1]:
                counts[i] += 1
                environment.process(serve_request(i))

    for i in range(len(rates)):
        environment.process(generate_arrivals(i))
    environment.run(arrivals / sum(rates))
    return [np.mean(outcomes) for outcomes in rejected], np.mean(waits)


def enumerate_plans(classes, servers):
    return np.indices([servers + 1] * classes).reshape(classes, -1).T


def find_optimum(problem, cost):
    """Return the minimum cost over every plan whose servers alone cost at most `cost`."""
    max_servers = problem.servers if problem.servers is not None else int(cost / problem.server_price + 1e-9)
    return problem.price_limits(enumerate_plans(len(problem.names), max_servers)).min()


def replay_jobs(jobs, limits, max_waits):
    """Return each class's rejected or late jobs, or None if a queued job never starts. Time advances in steps of 1.

    Each job is (class, arrival, duration, size) in integers, and `max_waits` has None for a class without a queue.
    """
    misses = [0] * len(limits)
    queues = [[] for _ in limits]
    running = []

    def start_if_possible(job, now):
        job_class, arrival, duration, size = job
        if sum(held for end, held in running if end > now) + size > limits[job_class]:
            return False
        running.append((now + duration, size))
        if max_waits[job_class] is not None and now - arrival > max_waits[job_class]:
            misses[job_class] += 1
        return True

    now = 0
    while now <= max([job[1] for job in jobs] + [end for end, _ in running]):
        for queue in queues:
            while queue and start_if_possible(queue[0], now):
                queue.pop(0)
        for job in (job for job in jobs if job[1] == now):
            if queues[job[0]] or not start_if_possible(job, now):
                if max_waits[job[0]] is None:
                    misses[job[0]] += 1
                else:
                    queues[job[0]].append(job)
        now += 1
    return None if any(queues) else misses

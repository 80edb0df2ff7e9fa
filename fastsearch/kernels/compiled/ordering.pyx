"""Approximate minimum degree (Amestoy, Davis and Duff) on the quotient graph.

An eliminated vertex becomes an element: the clique of its neighbours, stored as their list. A
variable's list holds its elements first, then the variables that no element joins it to.
Variables with equal lists are merged, and `weight` counts how many each stands for.
"""

import numpy as np

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t

cdef enum:
    NONE = -1
    CALL_WORK = 4_000_000  # List entries read between two looks at the clock.

cdef enum State:
    VARIABLE, ELEMENT, GONE, DEFERRED


cdef struct Vertex:
    int64_t start  # Of its list, in the pool.
    int64_t seen  # A stamp, for comparing lists.
    int32_t length
    int32_t elements
    int32_t weight
    int32_t degree  # Of an element: the weight of its variables.
    int32_t pivot  # The last pivot whose clique met it.
    int32_t outside  # Of an element: its weight outside that clique. Of a variable: a hash.
    int32_t before, after  # Its neighbours in a bucket of equal degree, or of equal hash.
    int32_t member, last_member  # The chain of the variables that were merged into it.
    State state


cdef class _Graph:
    cdef object storage
    cdef Vertex* v
    cdef int32_t[::1] pool, buckets, hashed, order
    cdef int64_t used, stamp, work
    cdef int32_t n, placed, remaining, least

    def __init__(self, const int64_t[::1] indptr, const int32_t[::1] indices):
        cdef int32_t i, n = len(indptr) - 1
        cdef int64_t p
        cdef unsigned char[::1] raw = np.zeros(n * sizeof(Vertex), np.uint8)
        self.storage = raw
        self.v = <Vertex*>&raw[0]
        self.n = n
        self.pool = np.empty(2 * (indptr[n] + n), np.int32)
        self.buckets = np.full(n + 1, NONE, np.int32)
        self.hashed = np.full(n, NONE, np.int32)
        self.order = np.empty(n, np.int32)
        self.remaining = n
        # A dense row would be read at nearly every step, and would come last in any case.
        for i in range(n):
            if indptr[i + 1] - indptr[i] > max(16.0, min(10 * sqrt(n), n / 2.0)):
                self.v[i].state = DEFERRED
                self.remaining -= 1
                self.order[self.remaining] = i
        for i in range(n):
            if self.v[i].state == DEFERRED:
                continue
            self.v[i].start = self.used
            for p in range(indptr[i], indptr[i + 1]):
                if indices[p] != i and self.v[indices[p]].state != DEFERRED:
                    self.pool[self.used] = indices[p]
                    self.used += 1
            self.v[i].length = self.v[i].degree = self.used - self.v[i].start
            self.v[i].weight = 1
            self.v[i].pivot = self.v[i].member = NONE
            self.v[i].last_member = i
            self.enter(i)

    cdef inline void enter(self, int32_t i) noexcept nogil:
        cdef int32_t degree = self.v[i].degree
        self.v[i].before = NONE
        self.v[i].after = self.buckets[degree]
        if self.buckets[degree] != NONE:
            self.v[self.buckets[degree]].before = i
        self.buckets[degree] = i
        self.least = min(self.least, degree)

    cdef inline void leave(self, int32_t i) noexcept nogil:
        cdef Vertex* v = self.v
        if v[i].after != NONE:
            v[v[i].after].before = v[i].before
        if v[i].before != NONE:
            v[v[i].before].after = v[i].after
        else:
            self.buckets[v[i].degree] = v[i].after

    cdef inline void place(self, int32_t i) noexcept nogil:
        self.remaining -= self.v[i].weight
        while i != NONE:
            self.order[self.placed] = i
            self.placed += 1
            i = self.v[i].member

    cdef inline void join(self, int32_t pivot, int64_t start, int64_t stop) noexcept nogil:
        """Add the variables of a list to the pivot's clique, at the end of the pool."""
        cdef int64_t p
        cdef int32_t i
        for p in range(start, stop):
            i = self.pool[p]
            if self.v[i].state == VARIABLE and self.v[i].pivot != pivot:
                self.v[i].pivot = pivot
                self.v[pivot].degree += self.v[i].weight
                self.leave(i)
                self.pool[self.used] = i
                self.used += 1

    cdef void form_element(self, int32_t pivot) noexcept nogil:
        cdef Vertex* v = self.v
        cdef int64_t p, start = v[pivot].start, first = self.used
        cdef int32_t e
        self.leave(pivot)
        self.place(pivot)
        v[pivot].state = ELEMENT
        v[pivot].degree = 0
        for p in range(start, start + v[pivot].elements):
            e = self.pool[p]
            if v[e].state == ELEMENT:
                self.join(pivot, v[e].start, v[e].start + v[e].length)
                v[e].state = GONE
        self.join(pivot, start + v[pivot].elements, start + v[pivot].length)
        v[pivot].start = first
        v[pivot].length = self.used - first

    cdef void weigh_outside(self, int32_t pivot, int32_t i) noexcept nogil:
        cdef Vertex* element
        cdef int64_t p
        for p in range(self.v[i].start, self.v[i].start + self.v[i].elements):
            element = &self.v[self.pool[p]]
            if element.seen != self.stamp:
                element.seen = self.stamp
                element.outside = element.degree
            element.outside -= self.v[i].weight

    cdef void prune(self, int32_t pivot, int32_t i) noexcept nogil:
        """Drop from i's list what the new element covers, and bound i's degree outside it."""
        cdef Vertex* v = self.v
        cdef int32_t* items = &self.pool[v[i].start]
        cdef int32_t k, j, elements, kept = 0
        cdef int64_t degree = 0, digest = 0
        self.work += v[i].length
        for k in range(v[i].elements):
            j = items[k]
            if v[j].state == ELEMENT and v[j].outside == 0:
                v[j].state = GONE
            elif v[j].state == ELEMENT:
                degree += v[j].outside
                digest += j
                items[kept] = j
                kept += 1
        elements = kept
        for k in range(v[i].elements, v[i].length):
            j = items[k]
            if v[j].state == VARIABLE and v[j].pivot != pivot:
                degree += v[j].weight
                digest += j
                items[kept] = j
                kept += 1
        if kept == 0:  # It has no neighbour outside the clique, so it goes now and adds no fill.
            v[i].state = GONE
            v[pivot].degree -= v[i].weight
            self.place(i)
            return
        # There is room, since the pivot or one of its elements has left the list.
        items[kept] = items[elements]
        items[elements] = items[0]
        items[0] = pivot
        v[i].length = kept + 1
        v[i].elements = elements + 1
        v[i].degree = min(v[i].degree, degree)
        v[i].outside = digest % self.n
        v[i].after = self.hashed[v[i].outside]
        self.hashed[v[i].outside] = i

    cdef void merge_twins(self, int32_t digest) noexcept nogil:
        cdef Vertex* v = self.v
        cdef int32_t j, k, i = self.hashed[digest]
        self.hashed[digest] = NONE
        while i != NONE and v[i].after != NONE:
            if v[i].state == VARIABLE:
                self.stamp += 1
                for k in range(v[i].length):
                    v[self.pool[v[i].start + k]].seen = self.stamp
                j = v[i].after
                while j != NONE:
                    if v[j].state == VARIABLE and v[j].length == v[i].length and self.stamped(j):
                        v[j].state = GONE
                        v[i].weight += v[j].weight
                        v[v[i].last_member].member = j
                        v[i].last_member = v[j].last_member
                    j = v[j].after
            i = v[i].after

    cdef inline bint stamped(self, int32_t j) noexcept nogil:
        cdef int64_t p
        for p in range(self.v[j].start, self.v[j].start + self.v[j].length):
            if self.v[self.pool[p]].seen != self.stamp:
                return False
        return True

    cdef void eliminate(self, int32_t pivot) noexcept nogil:
        cdef Vertex* v = self.v
        cdef int32_t i, k, kept = 0
        self.form_element(pivot)
        cdef int32_t* clique = &self.pool[v[pivot].start]
        self.stamp += 1
        for k in range(v[pivot].length):
            self.weigh_outside(pivot, clique[k])
        for k in range(v[pivot].length):
            self.prune(pivot, clique[k])
        for k in range(v[pivot].length):
            if v[clique[k]].state == VARIABLE:
                self.merge_twins(v[clique[k]].outside)
        for k in range(v[pivot].length):
            i = clique[k]
            if v[i].state == VARIABLE:
                v[i].degree = min(v[i].degree + v[pivot].degree, self.remaining) - v[i].weight
                self.enter(i)
                clique[kept] = i
                kept += 1
        v[pivot].length = kept
        self.used = v[pivot].start + kept

    cdef void advance(self) noexcept nogil:
        self.work = 0
        while self.remaining and self.work < CALL_WORK and self.used + self.n < self.pool.shape[0]:
            while self.buckets[self.least] == NONE:
                self.least += 1
            self.eliminate(self.buckets[self.least])


def minimum_degree(indptr, indices, expired):
    cdef _Graph graph = _Graph(indptr, indices)
    while True:
        with nogil:
            graph.advance()
        if not graph.remaining:
            return np.asarray(graph.order)
        if expired():
            return None
        if graph.used + graph.n >= graph.pool.shape[0]:
            graph.pool = np.concatenate([graph.pool, graph.pool])

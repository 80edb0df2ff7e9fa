# Passes that are shared between a loop's own thread and any others that call `help` meanwhile. A
# round trip through Python for each would cost more than it saves.
#
# A pass has a fixed number of parts, each with its own sums, so no result depends on who ran which.
# The loop's thread runs those that nobody has claimed, so it never needs a helper.

cdef extern from *:
    """
    #include <sched.h>
    #define add_atomically(p, x) __atomic_fetch_add(p, x, __ATOMIC_ACQ_REL)
    #define read_atomically(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
    #define write_atomically(p, x) __atomic_store_n(p, x, __ATOMIC_RELEASE)
    #define exchange_atomically(p, x) __atomic_exchange_n(p, x, __ATOMIC_ACQ_REL)
    """
    int add_atomically(int* p, int x) nogil
    int read_atomically(const int* p) nogil
    void write_atomically(int* p, int x) nogil
    int exchange_atomically(int* p, int x) nogil
    int sched_yield() nogil

cdef enum:
    IDLE_ROUNDS = 200000  # About a tenth of a second, after which a helper leaves by itself.

cdef struct Part:
    int waiting  # 1 until some thread claims it.
    Py_ssize_t number
    double totals[2]
    void* sums  # Room for a vector of coefficients in float64, except in the first part.
    void* rows  # For a block of dense rows, or one sparse row.
    void* scores  # For a block's, in float64.
    double* space  # For a square matrix of the classes, and a few vectors of them.
    float* square  # For a square matrix of the columns, and a vector.
    char padding[64]  # No two parts share a cache line.


cdef class Owner:
    """Of memory that lasts as long as it does, and of tasks."""

    cdef list arrays

    cdef void* reserve(self, Py_ssize_t size, bint zeroed=True) except NULL:
        cdef unsigned char[::1] raw = np.empty(size + 64, np.uint8)
        if self.arrays is None:
            self.arrays = []
        self.arrays.append(raw)
        cdef unsigned char* start = &raw[0] + (-<uintptr_t>&raw[0]) % 64
        return memset(start, 0, size * zeroed)

    cdef void work(self, int task, Part* part) noexcept nogil:
        pass


@cython.final
cdef class Crew(Owner):
    cdef Part* parts
    cdef Py_ssize_t size
    cdef void* owner
    cdef int task, unfinished, dismissed

    def __init__(self, Py_ssize_t size):
        cdef Py_ssize_t k
        self.size, self.parts = size, <Part*>self.reserve(size * sizeof(Part))
        for k in range(size):
            self.parts[k].number = k

    cdef void share(self, Owner owner, int task) noexcept nogil:
        cdef Py_ssize_t k
        self.owner, self.task = <void*>owner, task
        write_atomically(&self.unfinished, self.size)
        for k in range(self.size):
            write_atomically(&self.parts[k].waiting, 1)
        self.claim(0)
        while read_atomically(&self.unfinished):
            sched_yield()

    cdef bint claim(self, Py_ssize_t first) noexcept nogil:
        """Run the parts that wait. Each thread starts at its own, whose rows are in its cache."""
        cdef Py_ssize_t k
        cdef Part* part
        cdef bint worked = False
        for k in range(first, first + self.size):
            part = self.parts + k % self.size
            if read_atomically(&part.waiting) and exchange_atomically(&part.waiting, 0):
                (<Owner>self.owner).work(self.task, part)
                add_atomically(&self.unfinished, -1)
                worked = True
        return worked

    cdef void help(self, Py_ssize_t first) noexcept nogil:
        cdef Py_ssize_t idle = 0
        while idle < IDLE_ROUNDS and not read_atomically(&self.dismissed):
            idle = 0 if self.claim(first) else idle + 1
            sched_yield()

    cdef real* sums(self, Part* part, real* out, Py_ssize_t size) noexcept nogil:
        """Where a part adds its share of `out`."""
        return <real*>memset(part.sums, 0, size * sizeof(real)) if part.number else out

    cdef void collect(self, real* out, Py_ssize_t size) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(1, self.size):
            axpy(<real>1, <real*>self.parts[k].sums, out, size)

    cdef double total(self, Py_ssize_t which) noexcept nogil:
        cdef Py_ssize_t k
        cdef double total = 0
        for k in range(self.size):
            total += self.parts[k].totals[which]
        return total


cdef class Loop(Owner):
    """An owner whose crew `Team.helping` can staff. Each part has room for so many sums."""

    cdef Crew crew

    cdef hire(self, Py_ssize_t parts, Py_ssize_t sums):
        cdef Py_ssize_t k
        self.crew = Crew(parts)
        for k in range(1, parts):
            self.crew.parts[k].sums = self.reserve(sums * sizeof(double), False)

    def summon(self):
        write_atomically(&self.crew.dismissed, 0)

    def help(self, Py_ssize_t number):
        with nogil:
            self.crew.help(number)

    def dismiss(self):
        write_atomically(&self.crew.dismissed, 1)

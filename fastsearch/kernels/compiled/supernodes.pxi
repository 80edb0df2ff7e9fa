# The pattern of a sparse factor, cut into supernodes: runs of columns that share their rows.

cdef enum:
    NONE = -1
    WIDEST = 96  # Bounds the work of one update, and is wide enough for matrix products.
    THIN = 12  # A column with no more rows stays alone: a panel would cost more than it saves.


cdef class _Pattern:
    """Supernode s has the columns from first[s] and the sorted rows from rows[row_start[s]], its
    own columns among them. Its panel, in Fortran order, starts at the factor's panel_start[s]."""

    cdef const int64_t[::1] indptr
    cdef const int32_t[::1] indices
    cdef int32_t[::1] order, position, parent, counts, first, owner, rows
    cdef int64_t[::1] row_start, panel_start
    cdef int32_t[:, ::1] scratch
    cdef int32_t n, supernodes, tallest
    cdef int64_t thin_pairs  # The updates that all the thin columns make.
    cdef double flops

    def __init__(self, indptr, indices, order):
        cdef int32_t n = len(order)
        cdef int32_t[:, ::1] block = np.empty((10, n + 1), np.int32)
        self.indptr = indptr
        self.indices = indices
        self.n = n
        self.order = order.copy()
        self.position, self.parent, self.counts = block[0], block[1], block[2]
        self.first, self.owner, self.scratch = block[3], block[4], block[5:]
        self.row_start = np.zeros(n + 1, np.int64)
        self.panel_start = np.zeros(n + 1, np.int64)
        with nogil:
            self.find_tree()
            self.postorder()
            self.count_columns()
            self.group_columns()

    cdef void find_tree(self) noexcept nogil:
        """The elimination tree, by Liu's path compression."""
        cdef int32_t* ancestor = &self.scratch[0, 0]
        cdef int32_t i, j, up
        cdef int64_t p
        for i in range(self.n):
            self.position[self.order[i]] = i
        for i in range(self.n):
            self.parent[i] = ancestor[i] = NONE
            for p in range(self.indptr[self.order[i]], self.indptr[self.order[i] + 1]):
                j = self.position[self.indices[p]]
                while j != NONE and j < i:
                    up = ancestor[j]
                    ancestor[j] = i
                    if up == NONE:
                        self.parent[j] = i
                    j = up

    cdef void postorder(self) noexcept nogil:
        """Renumber so that each subtree is a run. `counts` is left with the subtrees' sizes."""
        cdef int32_t* size = &self.scratch[0, 0]
        cdef int32_t* number = &self.scratch[1, 0]
        cdef int32_t* vacant = &self.scratch[2, 0]  # The end of the numbers left for children.
        cdef int32_t* old_parent = &self.scratch[3, 0]
        cdef int32_t* old_order = &self.scratch[4, 0]
        cdef int32_t j, up
        for j in range(self.n + 1):
            size[j] = 1
        for j in range(self.n):
            old_parent[j] = self.n if self.parent[j] == NONE else self.parent[j]
            old_order[j] = self.order[j]
            size[old_parent[j]] += size[j]
        vacant[self.n] = self.n
        number[self.n] = NONE
        for j in range(self.n - 1, -1, -1):
            up = old_parent[j]
            number[j] = vacant[j] = vacant[up] - 1
            vacant[up] -= size[j]
            self.parent[number[j]] = number[up]
            self.order[number[j]] = old_order[j]
            self.position[old_order[j]] = number[j]
            self.counts[number[j]] = size[j]

    cdef void count_columns(self) noexcept nogil:
        """Each column's entries, in time that follows the matrix (Gilbert, Ng and Peyton).

        Row i of the factor is a subtree. Add 1 at each of its leaves, take 1 from the common
        ancestor of each two successive leaves and from i's parent, and sum up the tree.
        """
        cdef int32_t* lowest = &self.scratch[0, 0]  # The first column of each subtree.
        cdef int32_t* last_entry = &self.scratch[1, 0]
        cdef int32_t* last_leaf = &self.scratch[2, 0]
        cdef int32_t* ancestor = &self.scratch[3, 0]
        cdef int32_t i, j, common
        cdef int64_t p
        for j in range(self.n):
            lowest[j] = j + 1 - self.counts[j]
            self.counts[j] = lowest[j] == j
            last_entry[j] = last_leaf[j] = NONE
            ancestor[j] = j
        for j in range(self.n):
            for p in range(self.indptr[self.order[j]], self.indptr[self.order[j] + 1]):
                i = self.position[self.indices[p]]
                if i <= j:
                    continue
                if last_entry[i] < lowest[j]:
                    self.counts[j] += 1
                    common = last_leaf[i]
                    if common != NONE:
                        while ancestor[common] != common:
                            ancestor[common] = ancestor[ancestor[common]]
                            common = ancestor[common]
                        self.counts[common] -= 1
                    last_leaf[i] = j
                last_entry[i] = j
            if self.parent[j] != NONE:
                self.counts[self.parent[j]] -= 1
                ancestor[j] = self.parent[j]
        for j in range(self.n):
            if self.parent[j] != NONE:
                self.counts[self.parent[j]] += self.counts[j]

    cdef void group_columns(self) noexcept nogil:
        """A column joins its child's supernode if an eighth of the panel at most is then zeros."""
        cdef int32_t j, s = NONE
        cdef int64_t width = 0, height = 0, zeros = 0, added
        for j in range(self.n):
            added = width * (width + self.counts[j] - height)
            if j and self.parent[j - 1] == j and width < WIDEST and height > THIN and (
                added == 0 or 8 * (zeros + added) <= width * height
            ):
                zeros += added
            else:
                s += 1
                self.first[s] = j
                width = zeros = 0
                if self.counts[j] <= THIN:
                    self.thin_pairs += self.counts[j] * (self.counts[j] - 1) // 2
            height = width + self.counts[j]
            width += 1
            self.owner[j] = s
            self.row_start[s + 1] = self.row_start[s] + height
            self.panel_start[s + 1] = self.panel_start[s] + width * height
            self.tallest = max(self.tallest, height)
            self.flops += <double>self.counts[j] * self.counts[j]
        self.supernodes = s + 1
        self.first[s + 1] = self.n

    cdef void list_rows(self) noexcept nogil:
        """Row i is in each supernode on the tree's paths from the matrix's entries up to i."""
        cdef int32_t* filled = &self.scratch[0, 0]
        cdef int32_t* last_row = &self.scratch[1, 0]
        cdef int32_t i, j, s
        cdef int64_t p
        for s in range(self.supernodes):
            filled[s] = 0
        for i in range(self.n):
            s = self.owner[i]
            self.rows[self.row_start[s] + filled[s]] = last_row[s] = i
            filled[s] += 1
            for p in range(self.indptr[self.order[i]], self.indptr[self.order[i] + 1]):
                j = self.position[self.indices[p]]
                while j < i and last_row[self.owner[j]] != i:
                    s = self.owner[j]
                    self.rows[self.row_start[s] + filled[s]] = last_row[s] = i
                    filled[s] += 1
                    j = self.parent[self.first[s + 1] - 1]

cdef double _inner_2(int n):
    return n ** 0.5

cpdef double both(int n):
    return _inner_2(n)

# Its wrapper's counter is 3, and that of load_data's body 4: each is the length of the name's first word.
def get_value(n):
    def nested(k):
        return both(k)
    return nested(n)

def load_data():
    return 1

cdef class Grid:
    def run(self):
        return self.step()

    cdef int step(self):
        return 1

    @property
    def area(self):
        return 3

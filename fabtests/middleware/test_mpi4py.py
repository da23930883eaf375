"""Objects, buffers and collectives through mpi4py.  Run it under mpirun."""

import unittest
from array import array

from mpi4py import MPI

WORLD = MPI.COMM_WORLD
LEFT = (WORLD.rank - 1) % WORLD.size
RIGHT = (WORLD.rank + 1) % WORLD.size


class Mpi4py(unittest.TestCase):
    def test_objects(self) -> None:
        """mpi4py receives an object of unknown size by a matched probe."""
        for length in (0, 100, 300_000):
            request = WORLD.isend({WORLD.rank: "x" * length}, RIGHT)
            self.assertEqual(WORLD.recv(source=LEFT), {LEFT: "x" * length})
            request.wait()

    def test_buffers(self) -> None:
        data = array("i", range(WORLD.rank, WORLD.rank + 300_000))
        WORLD.Sendrecv_replace(data, RIGHT, source=LEFT)
        self.assertTrue(data == array("i", range(LEFT, LEFT + 300_000)))

    def test_collectives(self) -> None:
        self.assertEqual(WORLD.allgather(WORLD.rank), list(range(WORLD.size)))
        self.assertEqual(WORLD.allreduce(WORLD.rank), sum(range(WORLD.size)))


if __name__ == "__main__":
    unittest.main()

import hashlib

import numpy as np
import pytest

from simstudy.streams import Streams


def test_plain_names_keep_their_streams():
    child = Streams().child(1, "data", None, [("rho", 0.5)], b"x", True)
    assert child.key == hashlib.sha256(b"(1, 'data', None, [('rho', 0.5)], b'x', True)").digest()


@pytest.mark.parametrize("name", [np.zeros(2000), object(), len, {"a", "b"}, [{"k": np.zeros(2)}]])
def test_a_name_that_its_text_does_not_identify_is_refused(name):
    with pytest.raises(TypeError, match="cannot name a random stream"):
        Streams().child("noise", name)

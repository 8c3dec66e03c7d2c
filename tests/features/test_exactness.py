"""The encodings that we choose are those that stock TFDS gives back unchanged."""

import numpy as np
import pytest
import tensorflow_datasets as tfds

from runsets import schema
from runsets.codecs import encoding
from runsets.features import exactness, features_json

F = tfds.features


@pytest.mark.parametrize("dtype", sorted(schema.DTYPES - {"string"}))
@pytest.mark.parametrize("chosen", ["none", "zlib"])
def test_every_dtype_comes_back_exactly_from_stock_tfds(dtype, chosen):
    if dtype == "bool":
        values = np.array([True, False])
    elif "int" in dtype:
        values = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    else:
        values = np.array([0.1, np.finfo(dtype).max], dtype)
    features = exactness.exact({"x": schema.Tensor((None,), dtype, chosen)})
    stock = F.FeatureConnector.from_json(features_json.to_json(features)["features"])
    record = encoding.Encoder(features)({"x": values})
    np.testing.assert_array_equal(
        stock.deserialize_example(record)["x"].numpy(), values, strict=True
    )
    np.testing.assert_array_equal(stock.deserialize_example_np(record)["x"], values, strict=True)

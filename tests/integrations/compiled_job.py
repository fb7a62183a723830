"""Compiled steps that call gpueval. The arguments are the library to import first, and then the backends to try."""

import importlib
import sys


def main(first, *backends):
    importlib.import_module(first)
    import torch
    from sklearn import metrics as sk
    from torch._dynamo import convert_frame
    from torch._dynamo.utils import counters

    import gpueval
    from gpueval.model_selection import KFold

    def step(evaluator, y, x):
        logits = x * 2
        evaluator.update(y, logits, means={"loss": logits.mean()})
        return gpueval.metrics.roc_auc_score(y, logits), evaluator.count, evaluator.compute()

    def in_a_loop(y, x):
        """A graph break in a loop makes Dynamo run this frame as it is, and look at each frame that it calls."""
        for train, _ in KFold(2).split(y):
            report = gpueval.evaluate(y[train], x[train], task="binary", from_logits=True)
        return report["roc_auc"]

    for backend in backends:
        torch.compiler.reset()
        compiled, frames = torch.compile(step, backend=backend), []
        evaluator = gpueval.Evaluator(["roc_auc", "f1"], task="binary", from_logits=True, means=["loss"])
        y, x = torch.arange(96) % 2, torch.randn(96, generator=torch.Generator().manual_seed(0))
        for stop in range(8, 97, 8):
            auc, count, results = compiled(evaluator, y[stop - 8 : stop].clone(), x[stop - 8 : stop].clone())
            assert (auc, count) == (sk.roc_auc_score(y[stop - 8 : stop], x[stop - 8 : stop]), stop)
            frames.append(counters["frames"]["total"])
        expected = {"roc_auc": sk.roc_auc_score(y, x), "f1": sk.f1_score(y, x >= 0), "loss": 2 * float(x.mean())}
        torch.testing.assert_close(results, expected, rtol=1e-6, atol=1e-6)
        assert frames[0] == frames[-1] > 0, frames
        assert abs(torch.compile(in_a_loop, backend=backend)(y, x) - sk.roc_auc_score(y[:48], x[:48])) < 1e-12
        assert torch.compile(gpueval.metrics.accuracy_score, backend=backend)(y, y) == 1
        traced = {code.co_filename for reference in convert_frame.input_codes.seen if (code := reference())}
        assert __file__ in traced
        assert all(name == __file__ or name.startswith(torch.__path__[0]) for name in traced), traced


if __name__ == "__main__":
    main(*sys.argv[1:])

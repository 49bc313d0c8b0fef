def test_the_page_runs(run_snippets, data):
    names = run_snippets("docs/inputs.md", {"run.bag": data / "neato/neato.bag"})
    assert names["ranges"].shape == names["bearings"].shape
    assert len(list(names["own"])) == 10

"""The notebook in examples/ runs from top to bottom, and shows its results."""

from pathlib import Path

import pytest

TOUR = Path(__file__).parents[1] / "examples" / "tour.ipynb"


@pytest.mark.slow
def test_the_notebook_runs_and_shows_tables_a_figure_and_a_theorem(tmp_path, monkeypatch):
    import nbformat
    from nbclient import NotebookClient

    # A kernel or a backend that the developer has set up may not replace those of this environment.
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(TOUR, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells), "store the notebook without its outputs"

    NotebookClient(notebook, timeout=600).execute(cwd=tmp_path)

    assert all(cell.outputs for cell in cells)
    shown = [output.data for cell in cells for output in cell.outputs if "data" in output]
    assert any("image/png" in data for data in shown)
    results = [data for data in shown if "text/html" in data]
    assert "<table>" in results[0]["text/html"]
    assert any("Theorem" in data["text/html"] and "Theorem" in data["text/plain"] for data in results)
    # A terminal shows the plain text, which must be the table and not the fields of the result.
    assert not any("Result(" in data["text/plain"] for data in results)

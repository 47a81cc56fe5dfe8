import click
import pytest

from varqtl.cli import main
from varqtl.cli.parameters import Command

OPTIONS = [
    (command, option)
    for command in main.commands.values()
    for option in command.params
    if option.param_type_name == "option"
]


def parse(command, *words):
    return main.commands[command].make_context(command, list(words)).params


def test_no_option_of_any_command_loses_a_repeat():
    for command, option in OPTIONS:
        assert isinstance(command, Command)
        values = [[], []] if option.is_flag else [["1"], ["2"]]
        words = [word for value in values for word in (option.opts[0], *value)]
        if option.multiple:
            found = command.make_context("", words, resilient_parsing=True).params[option.name]
            assert found in ("1,2", ("1", "2"), (1, 2))
        else:
            with pytest.raises(click.UsageError, match=f"{option.opts[0]} is given more than once"):
                command.make_context("", words)


@pytest.mark.parametrize("files", [["a.vcf.gz", "a.vcf.gz.tbi", "b.vcf.gz"], ["a.bed", "b.bgen"]])
def test_genotypes_that_the_shell_expanded_are_told_from_what_follows(files):
    rest = ["--donor", "d", "--genes", "g.bed", "--out", "o"]
    found = parse("run", "--genotypes", *files, "one.h5ad", "two.h5ad", *rest)
    assert (found["genotypes"], found["cells"]) == (tuple(files), ("one.h5ad", "two.h5ad"))
    found = parse("map", "--genotypes", *files, "results")
    assert (found["genotypes"], found["folder"]) == (tuple(files), "results")


def test_a_gwas_may_be_the_files_of_a_pattern(tmp_path):
    found = parse("coloc", "--gwas", "chr1.regenie", "chr2.regenie", str(tmp_path))
    assert (found["gwas"], found["folder"]) == (("chr1.regenie", "chr2.regenie"), str(tmp_path))


def test_an_option_whose_help_says_to_repeat_it_can_be_repeated():
    said = [option for _, option in OPTIONS if "repeat it" in option.help]
    assert {"gwas", "gene"} <= {option.name for option in said}
    assert all(option.multiple for option in said)

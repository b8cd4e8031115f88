SNAKEMAKE ?= snakemake
LATEX := pdflatex -halt-on-error -interaction=batchmode -output-directory=build paper.tex \
	|| { grep -A4 '^!' build/paper.log; exit 1; }

# Always run: Snakemake decides what is out of date, and the rest takes seconds.
.PHONY: paper
paper:
	$(SNAKEMAKE) --cores 4
	mkdir -p build
	pandoc --natbib results/mass/methods.md -o build/methods.tex
	pandoc results/figures/figure1.caption.md -o build/caption.tex
	$(LATEX)
	bibtex -terse build/paper
	$(LATEX)
	$(LATEX)

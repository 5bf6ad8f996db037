for (const widget of document.querySelectorAll(".threshold")) {
  const rows = JSON.parse(widget.dataset.counts);
  const part = (name) => widget.querySelector(`.${name}`);
  const percent = (share) => (Number.isNaN(share) ? "n/a" : `${(100 * share).toFixed(1)}%`);
  const { found: patients, false_alarms: controls } = rows[0]; // the lowest threshold calls all

  const show = () => {
    const { threshold, found, false_alarms } = rows[part("cut").value];
    const prevalence = Number(part("share").value);
    const sensitivity = found / patients;
    const specificity = 1 - false_alarms / controls;
    const bayes = (right, wrong, prior) => (right * prior) / (right * prior + wrong * (1 - prior));
    const texts = {
      at: threshold.toFixed(2),
      prevalence: percent(prevalence),
      found,
      false_alarms,
      missed: patients - found,
      cleared: controls - false_alarms,
      sensitivity: percent(sensitivity),
      specificity: percent(specificity),
      ppv: percent(bayes(sensitivity, 1 - specificity, prevalence)),
      npv: percent(bayes(specificity, 1 - sensitivity, 1 - prevalence)),
    };
    for (const [name, text] of Object.entries(texts)) part(name).textContent = text;
    part("cut").ariaValueText = texts.at;
  };

  for (const button of widget.querySelectorAll("button")) {
    button.addEventListener("click", () => {
      part("cut").value = rows.findLastIndex((row) => row.threshold <= Number(button.value));
      show();
    });
  }
  widget.addEventListener("input", show);
  show();
}

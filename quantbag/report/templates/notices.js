// A schedule that has stopped cannot rewrite its pages, so the reader's clock says what is stale.
for (const notice of document.querySelectorAll("[data-from]")) {
  notice.hidden &&= new Date() < new Date(notice.dataset.from);
}

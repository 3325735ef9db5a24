// Changes rendered messages in place, so that a reader's selection, focus and scroll position are preserved.

/** Applies the patches of chat/web/rendering/patches.py to the element that contains a streaming reply's HTML. */
export function applyPatches(element, patches) {
  const applyAll = () => patches.forEach((patch) => applyPatch(element, ...patch));
  if (patches.some((patch) => patch.length > 2)) preserveSelection(element, applyAll);
  else applyAll();
}

/** Makes the element's content equal to `html`, touching only what differs. */
export function morphContent(element, html) {
  preserveSelection(element, () => morphChildren(element, parseFragment(element, html)));
}

function applyPatch(element, depth, html, nodeCount = 0, characterCount = 0) {
  let parent = element;
  while (depth-- > 0) parent = parent.lastElementChild ?? parent;
  while (nodeCount-- > 0) parent.lastChild?.remove();
  const lastChild = parent.lastChild;
  if (characterCount && lastChild instanceof Text) lastChild.deleteData(Math.max(0, lastChild.length - characterCount), characterCount);
  const addedNodes = /[<&]/.test(html) ? [...parseFragment(parent, html).childNodes] : html ? [new Text(html)] : [];
  if (lastChild instanceof Text && addedNodes[0] instanceof Text) lastChild.appendData(addedNodes.shift().data);
  for (const node of addedNodes) parent.append(node);
  if (lastChild instanceof Text && !lastChild.length) lastChild.remove();
}

// Rows and cells only parse inside an element of their parent's kind.
function parseFragment(parent, html) {
  const container = parent.cloneNode(false);
  container.innerHTML = html;
  return container;
}

function morphChildren(element, target) {
  const childrenById = new Map([...element.children].filter((child) => child.id).map((child) => [child.id, child]));
  const targetIds = new Set([...target.children].map((child) => child.id));
  let next = element.firstChild;
  const removeNext = () => {
    const removed = next;
    next = next.nextSibling;
    removed.remove();
  };
  for (const node of [...target.childNodes]) {
    while (next?.id && !targetIds.has(next.id)) removeNext();
    const match = node.id ? childrenById.get(node.id) : next?.id ? null : next;
    if (match?.nodeName !== node.nodeName) {
      if (match && match === next && !(next instanceof Text && !next.data.trim())) removeNext();
      element.insertBefore(node, next);
      continue;
    }
    if (node.id) while (next && next !== match && !next.id) removeNext();
    if (match === next) next = next.nextSibling;
    else element.insertBefore(match, next);
    morphNode(match, node);
  }
  while (next) removeNext();
}

function morphNode(node, target) {
  if (node.isEqualNode(target)) return;
  if (node instanceof CharacterData) {
    let commonLength = 0;
    while (commonLength < node.length && node.data[commonLength] === target.data[commonLength]) commonLength++;
    node.replaceData(commonLength, node.length - commonLength, target.data.slice(commonLength));
    return;
  }
  if (node instanceof HTMLDetailsElement) target.open = node.open;
  for (const name of node.getAttributeNames()) if (!target.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of target.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  morphChildren(node, target);
}

// Highlighting a code block replaces its nodes but not its text, so the selection is found again by counting characters.
function preserveSelection(element, mutate) {
  const selection = getSelection();
  const { anchorNode, anchorOffset, focusNode, focusOffset } = selection;
  if (selection.isCollapsed || !element.contains(anchorNode) || !element.contains(focusNode)) return mutate();
  const selectedText = selection.getRangeAt(0).toString();
  const offsets = [getTextOffset(element, anchorNode, anchorOffset), getTextOffset(element, focusNode, focusOffset)];
  mutate();
  if (selection.rangeCount && selection.getRangeAt(0).toString() === selectedText) return;
  if (element.textContent.startsWith(selectedText, Math.min(...offsets)) && selectedText) {
    selection.setBaseAndExtent(...offsets.flatMap((offset) => findTextPosition(element, offset)));
  }
}

function getTextOffset(element, node, offset) {
  const range = new Range();
  range.setStart(element, 0);
  range.setEnd(node, offset);
  return range.toString().length;
}

function findTextPosition(element, offset) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (walker.nextNode() && offset > walker.currentNode.length) offset -= walker.currentNode.length;
  return [walker.currentNode, offset];
}

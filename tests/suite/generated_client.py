"""Uses the client that generated_client.rs has generated. The arguments are the daemon's URL and a key."""

import io
import sys
import time

from fanfare import AuthenticatedClient, models
from fanfare.api.campaigns import create_campaign, export_campaign, list_campaigns, show_campaign
from fanfare.api.control import pause_campaign, resume_campaign
from fanfare.api.devices import import_devices, register_devices, remove_devices
from fanfare.api.jobs import list_jobs, show_job
from fanfare.api.lists import import_list, preview_upload, upload_file
from fanfare.api.messages import send_messages, show_message
from fanfare.api.rules import import_opt_outs
from fanfare.types import File

client = AuthenticatedClient(f"{sys.argv[1]}/api/v1", token=sys.argv[2])


def call(endpoint, answer_type, *path, **arguments):
    answer = endpoint.sync(*path, client=client, **arguments)
    assert isinstance(answer, answer_type), answer
    return answer


def wait_for(endpoint, answer_type, id, state):
    while (answer := call(endpoint, answer_type, id)).state != state:
        assert answer.state != "failed", answer
        time.sleep(0.05)
    return answer


def upload(content):
    return call(upload_file, models.Upload, body=File(io.BytesIO(content)), name="file.csv").id


def output_of(endpoint, body, output_type):
    job = call(endpoint, models.Job, body=body)
    output = wait_for(show_job, models.Job, job.id, "done").output
    assert isinstance(output, output_type), output
    return output


devices = upload(b"msisdn,provider,token\n+923007654321,fcm,imported\n")
assert output_of(import_devices, models.ImportDeviceImportOptions(devices), models.DeviceImport).added == 1
opt_outs = upload(b"msisdn\n+923007654322\n")
assert output_of(import_opt_outs, models.ImportReadingOptions(opt_outs), models.OptOutImport).added == 1

with open("numbers.csv", "rb") as file:
    numbers = upload(file.read())
call(preview_upload, models.FilePreview, numbers)
options = models.ReadingOptions(column="msisdn")
imported = output_of(import_list, models.ImportReadingOptions(numbers, options), models.List)
assert imported.reachable == 10
assert all(isinstance(job, models.Job) for job in call(list_jobs, models.PageJob).items)

new = models.Creation(list_id=imported.id, title="Hello", body="World", now=True)
campaign = call(create_campaign, models.CampaignReport, body=new, idempotency_key="first")
assert wait_for(show_campaign, models.CampaignReport, campaign.id, "done").counts.accepted == 10
assert call(export_campaign, str, campaign.id).count(",accepted,") == 10
assert call(list_campaigns, models.PageCampaignReport).items[0].id == campaign.id

later = models.Creation(list_id=imported.id, title="Hello", body="Later", at="2099-01-01 12:00")
campaign = call(create_campaign, models.CampaignReport, body=later)
call(pause_campaign, models.CampaignReport, campaign.id)
call(resume_campaign, models.CampaignReport, campaign.id, body=models.Resumption())

device = models.NewDevice(msisdn="+923007654323", provider=models.Provider.FCM, token="registered")
assert call(register_devices, models.Registered, body=device).outcome == "added"


def code(id):
    data = models.NewMessageData.from_dict({"screen": "sign-in"})
    return models.NewMessage(id=id, to=device.msisdn, title="Your code", body="4711", data=data)


sent = [call(send_messages, models.Message, body=code("one"))]
sent += call(send_messages, list, body=[code("two"), code("three")])
for message in sent:
    wait_for(show_message, models.Message, message.id, "accepted")
assert call(send_messages, models.Problem, body=code("")).field == "id"
assert call(remove_devices, models.Removed, body=models.WhichDevicesType0(token=device.token)).removed == 1
